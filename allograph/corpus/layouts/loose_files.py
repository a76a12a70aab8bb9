"""Recordings with a text file beside each: its transcript, or its labels from Audacity."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from allograph.annotation.codes import why_not_speech
from allograph.annotation.provenance import beside, read_provenance
from allograph.core.console import counted
from allograph.corpus.card import Request
from allograph.corpus.layouts.labels import TextFile, read_text_file, read_transcript
from allograph.corpus.reading.files import (
    AUDIO_SUFFIXES,
    AudioFolder,
    is_audio,
    split_of_folder,
    without_audio_suffix,
    without_split,
)
from allograph.corpus.rows import MALFORMED, UNCORRECTED, Listing, Row, draft_notes, storable

__all__ = ["SUFFIXES", "read_transcript", "read_with_texts", "recording_of"]

SUFFIXES = (".txt", ".lab")

_LABELS = re.compile(r"(?i)[\W_]+labels?(?:[\W_]*track)?$")
_AUDACITYS_NAME = re.compile(r"(?i)labels?(?: track)?(?: \d+)?")
_SUBTITLES = re.compile(r"(?i)(?:\.[a-z][\w-]*|[\W_]+(?:corrected|checked|edited|final|copy|draft)| \(\d+\))$")
_ENDINGS = [ending for suffix in AUDIO_SUFFIXES for ending in (suffix, suffix.upper(), suffix.title())]


def recording_of(file: Path, names: Collection[str]) -> str | None:
    """The recording among its folder's `names`, best given as a set, that a text or subtitle file belongs to."""
    ending = _LABELS if file.suffix.lower() in SUFFIXES else _SUBTITLES
    for stem in dict.fromkeys((file.stem, ending.sub("", file.stem))):
        if is_audio(stem) and stem in names:
            return stem
        # Lossless formats come first.
        if found := next((name for end in _ENDINGS if (name := without_audio_suffix(stem) + end) in names), None):
            return found
    if _AUDACITYS_NAME.fullmatch(file.stem):
        recordings = list(filter(is_audio, names))
        return recordings[0] if len(recordings) == 1 else None
    return None


def read_with_texts(files: Sequence[Path], root: Path, request: Request) -> Listing:
    root = root if root.is_dir() else root.parent
    store = AudioFolder(root)
    names_in = cache(lambda folder: frozenset(path.name for path in folder.iterdir()))
    speakers = {folder: without_split(folder, root) for folder in {file.parent for file in files}}
    by_speaker = len({folder.name for folder, parts in speakers.items() if parts or folder == root}) > 1
    rows: list[Row] = []
    timed = 0
    for file in files:
        recording = recording_of(file, names_in(file.parent))
        audio = (file.parent.relative_to(root) / (recording or f"{without_audio_suffix(file.stem)}.wav")).as_posix()
        speaker = storable("/".join(speakers[file.parent])) if by_speaker else None
        row = Row(request.name(file), None, store, audio, "", speaker or None, split_of_folder(file.parent, root))
        if not recording and not store.find(audio):
            rows.append(row.drop("missing audio", "there is no recording of the same name."))
            continue
        content = read_text_file(file, request.card.encoding)
        timed += content.had_times and not content.labels
        if content.is_printed and not (beside(file).is_file() and read_provenance(beside(file)).approved):
            row.drop(UNCORRECTED, "it is as `transcribe` prints it. Once it is right, delete the path before the text.")
        rows += _labelled(row, content) if content.labels else [replace(row, text=content.text)]
    notes = draft_notes(rows)
    if any(row.speaker for row in rows):
        notes.append("Each folder of recordings was taken to be one speaker.")
    if timed:
        notes.append(f"Sample numbers or times were taken off the lines of {counted(timed, 'text file')}.")
    return Listing(rows, notes)


def _labelled(whole: Row, content: TextFile) -> Iterator[Row]:
    labels = [label for label in content.labels if label.text]
    # One word that is said again and again is ordinary in an elicitation session.
    why = why_not_speech(label.text for label in labels)
    if not labels or why in ("numbers", "codes", "file names"):
        yield whole.drop("no text", f"its labels are {why or 'empty'}, and not a transcript.")
        return
    for label in labels:
        row = replace(whole, line=label.line, text=label.text, start=label.start, end=label.end)
        if label.start is None:
            row.drop(MALFORMED, "it has no start and end time, as the other lines have.")
        elif label.start == label.end:
            row.drop("no text", "the label marks a point, and not a stretch of speech.")
        yield row
