"""Kaldi data folders: `wav.scp` and `text`, with `segments` and `utt2spk` where they exist.

A command in `wav.scp` is never run. Its file is read if it only converts, since ignoring `speed` or `trim` would pair
a transcript with the wrong audio.
"""

import itertools
import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from allograph.core.errors import UserError
from allograph.core.textfiles import read_pairs
from allograph.corpus.card import Request
from allograph.corpus.files import AudioFolder, is_audio, split_of_folder, walk
from allograph.corpus.rows import COMMAND, MALFORMED, Listing, Row, Unread
from allograph.corpus.tables.cells import seconds_in
from allograph.corpus.tables.rows import require_own_audio

_RECORDINGS = "wav.scp"

_OPTIONS_WITH_A_VALUE = {
    "sph2pipe": {"-f", "-c"},
    "flac": {"-o"},
    "sox": {"-t", "-r", "-b", "-c", "-e", "--type", "--rate", "--bits", "--channels", "--encoding"},
    "ffmpeg": {"-i", "-f", "-ar", "-ac", "-ab", "-b:a", "-acodec", "-c:a", "-sample_fmt"}
    | {"-loglevel", "-v", "-threads", "-map_channel", "-af"},
    "cat": set(),
}
_FLAGS = {
    "sph2pipe": r"-[pua]",
    "flac": r"-[cdsf]+|--(decode|stdout|silent|totally-silent|force)",
    "sox": r"-[qGRDLs]|-V\d?|-[bcr]\d+k?|-twav|--(no-dither|guard|norm)",
    "ffmpeg": r"-(y|vn|nostdin|nostats|hide_banner)",
    "cat": r"-",
}
_STREAMS = ("-", "pipe:", "pipe:0", "pipe:1", "/dev/stdin", "/dev/stdout")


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


def file_and_channel(command: str) -> tuple[str, int | None]:
    """The audio file and its channel, counting from 0. Raises ValueError with what is not understood."""
    command = re.sub(r"\s2>\s*/dev/null", "", command.strip().removesuffix("|"))
    if shell := re.search(r"[$`;<>]|&&|\s&", command):
        raise ValueError(f"it needs a shell for {shell[0].strip()}")
    files: list[str] = []
    channel = None
    lexer = shlex.shlex(command, posix=True, punctuation_chars="|")
    lexer.whitespace_split, lexer.commenters = True, ""
    steps = [list(words) for is_pipe, words in itertools.groupby(lexer, "|".__eq__) if not is_pipe]
    for program, *arguments in steps:
        named, chosen = _step(PurePosixPath(program).name, arguments)
        files += named
        channel = chosen if channel is None else channel
    if len(files) != 1:
        raise ValueError("it does not read exactly one audio file")
    return files[0], channel


def _step(program: str, arguments: list[str]) -> tuple[list[str], int | None]:
    if program not in _FLAGS:
        raise ValueError(f"it runs {program}, not one of {', '.join(_FLAGS)}")
    options: dict[str, str] = {}
    words = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _OPTIONS_WITH_A_VALUE[program]:
            if argument in options and argument in ("-i", "-af", "-map_channel"):
                raise ValueError(f"it gives {argument} twice")
            options[argument] = next(remaining, "")
        elif argument in _STREAMS or not argument.startswith("-"):
            words.append(argument)
        elif not re.fullmatch(_FLAGS[program], argument) and "-" not in words[1:]:
            raise ValueError(f"of its option {argument}")
    channel = None
    if program == "sox":
        words, effects = words[:2], " ".join(words[2:])
        understood = re.fullmatch(r"(?:(?:remix ([1-9]\d*|-|1[-,]2)|rate \w+|channels 1|dither) ?)*", effects)
        if not understood or (words[1:] and words[1] not in _STREAMS):
            raise ValueError(f"of its effects or inputs ({effects or words[1]})")
        channel = int(understood[1]) - 1 if (understood[1] or "").isdigit() else None
    elif program == "sph2pipe" and "-c" in options:
        if options["-c"] not in ("1", "2"):
            raise ValueError(f"of its channel {options['-c']}")
        channel = int(options["-c"]) - 1
    elif program == "ffmpeg":
        words.append(options.get("-i", "-"))
        if choice := options.get("-map_channel") or options.get("-af"):
            if not (number := re.fullmatch(r"0\.0\.(\d+)|pan=(?:mono|1c)\|c0=c(\d+)", choice)):
                raise ValueError(f"of its filter {choice}")
            channel = int(number[1] or number[2])
    files = [word for word in words if word not in _STREAMS]
    if remote := next((file for file in files if "://" in file or not is_audio(file)), None):
        raise ValueError(f"{remote} is not a local audio file")
    return files, channel
