"""Kaldi data folders: `wav.scp` and `text`, with `segments` and `utt2spk` where they exist."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from allograph.core.errors import UserError
from allograph.core.textfiles import read_pairs
from allograph.corpus.card import Request
from allograph.corpus.layouts.kaldi_commands import file_and_channel
from allograph.corpus.reading.files import AudioFolder, split_of_folder, walk
from allograph.corpus.reading.own_audio import require_own_audio
from allograph.corpus.reading.times import seconds_in
from allograph.corpus.rows import COMMAND, MALFORMED, Listing, Row, Unread

_RECORDINGS = "wav.scp"


class Recording(NamedTuple):
    audio: str
    channel: int | None = None
    refusal: str | None = None


def recognises(_folder: Path, names: list[str]) -> bool:
    return _RECORDINGS in names


def read(path: Path, request: Request) -> Listing:
    path = path.parent if path.is_file() else path
    folders: list[Path] = []
    for folder, names in walk(path):
        # Kaldi keeps copies of a folder's lists inside it, one for each parallel job.
        if _RECORDINGS in names and set(folders).isdisjoint(folder.parents):
            folders.append(folder)
    splits = {folder: split_of_folder(folder, path) for folder in folders}
    named = [folder for folder in folders if splits[folder]]
    if not folders or (len(folders) > 1 and (not named or [*splits.values()].count("train") > 1)):
        raise UserError(
            f"{path} holds these Kaldi folders: {', '.join(map(request.name, folders)) or 'none'}. Give the path of "
            "one, or name one for each split in a card (`splits: {train: FOLDER, test: FOLDER}`)."
        )
    chosen = named or folders
    unread = [Unread(request.name(folder), "the folder names no split") for folder in folders if folder not in chosen]
    rows = [row for folder in chosen for row in _rows(folder, splits[folder], request)]
    require_own_audio(rows)
    return Listing(rows, unread=unread)


def _rows(folder: Path, split: str | None, request: Request) -> Iterator[Row]:
    def table(name: str) -> dict[str, tuple[int, str]]:
        entries: dict[str, tuple[int, str]] = {}
        for number, key, value in read_pairs(folder / name, request.card.encoding) if (folder / name).exists() else ():
            if entries.setdefault(key, (number, value))[1] != value:
                raise UserError(f'{folder / name}, line {number}: "{key}" is also on line {entries[key][0]}. Keep one.')
        return entries

    if request.card.transcripts and not (folder / "text").is_file():
        raise UserError(f"{folder} has no `text` file. Add it, or write a card with `transcripts: false`.")
    recordings = {key: (number, recording_in(entry)) for key, (number, entry) in table(_RECORDINGS).items()}
    texts, speakers, segments = table("text"), table("utt2spk"), table("segments")
    files = (recording.audio for _, recording in recordings.values() if not recording.refusal)
    store = AudioFolder(request.audio_folder(folder), files)
    listing = "segments" if segments else _RECORDINGS
    source = request.name(folder / listing)
    entries = segments or {key: (number, key) for key, (number, _) in recordings.items()}
    for key, (number, entry) in entries.items():
        name, *times = entry.split() or [""]
        recording = recordings[name][1] if name in recordings else Recording("")
        row = Row(source, number, store, recording.audio, texts.pop(key, (0, ""))[1], split=split, id=key)
        row.channel = recording.channel
        speaker = speakers.get(key, (0, ""))[1]
        # Without speaker labels, Kaldi's convention makes each utterance its own speaker.
        row.speaker = speaker if speaker not in ("", key) else None
        if recording.refusal:
            row.drop(COMMAND, recording.refusal)
        elif not recording.audio:
            row.drop("missing audio", f"{_RECORDINGS} has no file for {name}.")
        elif segments:
            _set_span(row, times)
        yield row
    for key, (number, text) in texts.items():
        row = Row(request.name(folder / "text"), number, store, key, text)
        yield row.drop("missing audio", f"{listing} has no line for {key}.")


def recording_in(entry: str) -> Recording:
    """A path, or a command that ends in a bar."""
    way_out = "Convert the audio to files, and list those."
    if re.search(r"\.ark:\d+$", entry):
        return Recording(entry, refusal=f"audio inside a Kaldi archive is not read. {way_out}")
    if not entry.endswith("|"):
        return Recording(entry)
    try:
        return Recording(*file_and_channel(entry))
    except ValueError as error:
        refusal = f"commands in {_RECORDINGS} are never run, and this one cannot be replaced by a file because {error}."
        return Recording(entry, refusal=f"{refusal} {way_out}")


def _set_span(row: Row, times: list[str]) -> None:
    try:
        if len(times) < 2:
            raise ValueError("a segment needs an utterance, a recording, a start and an end.")
        row.start = seconds_in(times[0])
        row.end = None if re.fullmatch(r"-1(\.0*)?", times[1]) else seconds_in(times[1])
        if times[2:] and times[2].isdecimal() and len(times[2]) < 4 and row.channel is None:
            row.channel = int(times[2])
    except ValueError as error:
        row.drop(MALFORMED, str(error))
