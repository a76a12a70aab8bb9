"""Lhotse's manifests: supervisions with their recordings, or cuts, as JSON or JSON Lines, gzipped or not."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from allograph.core.errors import UserError
from allograph.corpus.card import Request
from allograph.corpus.files import AudioFolder, files_ending, split_of_folder
from allograph.corpus.layouts.kaldi import recording_in
from allograph.corpus.rows import COMMAND, MALFORMED, MISSING, Listing, Row, Unread, storable
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.tables.cells import language_in, same_language
from allograph.corpus.tables.formats import read_json_items, table_stem

SUFFIXES = (".jsonl.gz", ".json.gz", ".jsonl", ".json")
COMPANIONS = re.compile(r"(?i).*(recordings|supervisions|cuts).*\.jsonl?(\.gz)?")

_KIND = re.compile(r"(?i)supervisions|recordings|cuts")
_LONGEST_SECONDS = 1e9


class _Source(BaseModel):
    type: str
    channels: list[int]
    source: str


class _Transform(BaseModel):
    name: str


class _Recording(BaseModel):
    id: str
    sources: list[_Source] = Field(min_length=1)
    transforms: list[_Transform] | None = None


class _Supervision(BaseModel):
    id: str
    recording_id: str
    start: float = Field(gt=-_LONGEST_SECONDS, lt=_LONGEST_SECONDS)
    duration: float = Field(ge=0, lt=_LONGEST_SECONDS)
    channel: int | list[int] = 0
    text: str | None = None
    speaker: str | None = None
    language: str | None = None


class _Cut(BaseModel):
    start: float = Field(ge=0, lt=_LONGEST_SECONDS)
    recording: _Recording
    supervisions: list[_Supervision]


_Item = TypeVar("_Item", bound=BaseModel)


def recognises(folder: Path, names: list[str]) -> bool:
    candidates = names if len(names) == 1 else filter(_KIND.search, names)
    return any(_kind(folder / name) in ("supervisions", "cuts") for name in candidates)


def read(path: Path, request: Request) -> Listing:
    files = [file for file in files_ending(path, *SUFFIXES) if file == path or _KIND.search(file.name)]
    kinds = {file: _kind(file) for file in files}
    # Cuts are made from the supervisions, often several times over.
    wanted = "supervisions" if "supervisions" in kinds.values() else "cuts"
    lists = [file for file in files if kinds[file] == wanted]
    if not lists:
        raise UserError(f"{path} holds no Lhotse supervisions or cuts. Give the folder that holds them.")
    splits = {file: split_of_folder(file.parent, path) or _split_in(file.name) for file in lists if file != path}
    chosen = [file for file in lists if splits.get(file)] or lists
    rows = [row for file in chosen for row in _rows(file, wanted, splits.get(file), request)]
    languages = set(filter(None, (row.lang for row in rows)))
    if len(languages) == 1 and same_language(languages.pop(), request.lang):
        for row in rows:
            row.lang = None
    unread = [Unread(request.name(file), "the file names no split") for file in lists if file not in chosen]
    unread += [
        Unread(request.name(file), "the supervisions were read instead")
        for file in files
        if kinds[file] == "cuts" != wanted
    ]
    return Listing(rows, unread=unread)


def _kind(file: Path) -> str | None:
    """The kind of manifest that the file is, by the keys of its first item."""
    with suppress(UserError):
        first = next(read_json_items(file, None), (0, None))[1] if file.name.lower().endswith(SUFFIXES) else None
        keys = first.keys() if isinstance(first, dict) else set()
        if keys >= {"id", "recording_id", "start", "duration"} and keys.isdisjoint(("path", "audio", "audio_filepath")):
            return "supervisions"
        if "id" in keys and "type" in keys and not keys.isdisjoint(("supervisions", "tracks")):
            return "cuts"
    return None


def _split_in(name: str) -> str | None:
    """The split in a name such as CORPUS_supervisions_PART, as recipes write it."""
    before, *after = _KIND.split(table_stem(name), maxsplit=1)
    return split_named("".join(after)) or split_named(before)


def _rows(file: Path, kind: str, split: str | None, request: Request) -> Iterator[Row]:
    if kind == "cuts":
        cuts = list(_items(file, _Cut))
        recordings = {cut.recording.id: cut.recording for _, cut in cuts if isinstance(cut, _Cut)}
    else:
        listed = _items(_recordings_file(file), _Recording)
        recordings = {recording.id: recording for _, recording in listed if isinstance(recording, _Recording)}
        cuts = []
    examples = (_file_of(recording.sources[0]) for recording in recordings.values())
    store, source = AudioFolder(request.audio_folder(file.parent), examples), request.name(file)
    for number, item in cuts or _items(file, _Supervision):
        if isinstance(item, str):
            yield Row(source, number, store, "", "").drop(MALFORMED, item)
            continue
        if isinstance(item, _Cut) and not item.supervisions:
            yield Row(source, number, store, "", "").drop("no text", "the cut has no supervision.")
        for supervision in item.supervisions if isinstance(item, _Cut) else [item]:
            row = Row(source, number, store, "", storable(supervision.text or ""), split=split)
            row.id, row.speaker = storable(supervision.id), storable(supervision.speaker or "") or None
            row.lang = language_in(supervision.language or "")
            # In a cut, times count from the cut's start.
            row.start = max(supervision.start + (item.start if isinstance(item, _Cut) else 0), 0)
            row.end = row.start + supervision.duration
            recording = item.recording if isinstance(item, _Cut) else recordings.get(supervision.recording_id)
            _set_audio(row, supervision, recording)
            yield row


def _items(file: Path, kind: type[_Item]) -> Iterator[tuple[int, _Item | str]]:
    """Each item, or what is wrong with it."""
    for number, item in read_json_items(file, None):
        try:
            yield number, kind.model_validate(item)
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            fault = f"`{storable(key)}` is missing or wrong" if key else "not a JSON object"
            yield number, f"{fault}. Mixed cuts, and cuts without a recording, are not read."


def _recordings_file(supervisions: Path) -> Path:
    stem = re.sub("(?i)supervisions", "recordings", table_stem(supervisions.name))
    candidates = [supervisions.with_name(name + suffix) for name in (stem, "recordings") for suffix in SUFFIXES]
    if found := next((file for file in candidates if file != supervisions and file.is_file()), None):
        return found
    raise UserError(f"{supervisions} holds Lhotse supervisions, but no {stem}.jsonl.gz is beside it. Put it there.")


def _file_of(source: _Source) -> str:
    return recording_in(f"{source.source} |").audio if source.type == "command" else source.source


def _set_audio(row: Row, supervision: _Supervision, recording: _Recording | None) -> None:
    if recording is None:
        row.drop(MISSING, f"no readable recording has the id {storable(supervision.recording_id)}.")
        return
    wanted = supervision.channel if isinstance(supervision.channel, list) else [supervision.channel]
    source = next((source for source in recording.sources if set(wanted[:1]) <= set(source.channels)), None)
    changes = [transform.name for transform in recording.transforms or () if transform.name != "Resample"]
    if source is None:
        row.drop(MALFORMED, f"the recording has no channel {wanted[0]}.")
    elif changes:
        row.drop(MALFORMED, f"the recording is altered by {storable(changes[0])}. Give the unaltered manifests.")
    elif source.type not in ("file", "command"):
        row.drop(
            MISSING, f"audio of the type {storable(source.type)} is not fetched. Save it as files, and list those."
        )
    else:
        row.audio = storable(source.source)
        if source.type == "command":
            row.audio, row.channel, refusal = recording_in(f"{row.audio} |")
            if refusal:
                row.drop(COMMAND, refusal)
        if len(wanted) == 1 and len(source.channels) > 1:
            row.channel = source.channels.index(wanted[0])
