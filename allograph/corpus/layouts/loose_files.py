"""Recordings with a text file beside each, which holds a transcript or Audacity's labels; or recordings alone."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from allograph.annotation import files as annotation_files
from allograph.annotation import subtitles
from allograph.annotation.codes import why_not_speech
from allograph.annotation.fieldwork import has_markers
from allograph.annotation.provenance import beside, read_provenance
from allograph.annotation.tiers import AmbiguousTiers
from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.core.textfiles import read_document
from allograph.corpus.card import Request
from allograph.corpus.files import (
    AUDIO_SUFFIXES,
    AudioFolder,
    is_audio,
    split_of_folder,
    without_audio_suffix,
    without_split,
)
from allograph.corpus.rows import MALFORMED, UNCORRECTED, Listing, Row, draft_notes, storable

_TIME = r"\d{1,12}(?::\d\d){0,2}(?:[.,]\d{1,12})?"
_TIMED = re.compile(rf"\s*\[?({_TIME})(\s*-+>?\s*|\s+)({_TIME})\]?(?:\s+(.*))?")
_STAMPED = re.compile(r"\s*\[?\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?\]?(?:\s+|$)")
_LEAST_SHARE = 0.6
# No label is this many seconds long, and no utterance has fewer samples or milliseconds.
_FEWEST_SAMPLES = 1000
_LATEST_YEAR = 3000

SUFFIXES = (".txt", ".lab")

_LABELS = re.compile(r"(?i)[\W_]+labels?(?:[\W_]*track)?$")
_AUDACITYS_NAME = re.compile(r"(?i)labels?(?: track)?(?: \d+)?")
_SUBTITLES = re.compile(r"(?i)(?:\.[a-z][\w-]*|[\W_]+(?:corrected|checked|edited|final|copy|draft)| \(\d+\))$")
_ENDINGS = [ending for suffix in AUDIO_SUFFIXES for ending in (suffix, suffix.upper(), suffix.title())]


class Label(NamedTuple):
    line: int
    text: str
    start: float | None = None
    end: float | None = None


class TextFile(NamedTuple):
    text: str
    """All of it, with its line breaks but without times."""
    labels: list[Label]
    """Its lines, if it has times in seconds. A line that lacks them has None."""
    had_times: bool = False
    is_printed: bool = False
    """Each line starts with a recording's path, as `transcribe` prints it."""
    is_toolbox: bool = False


def read_transcript(path: Path, encoding: str | None = None) -> str:
    """What is said in a text, subtitle or annotation file, with a line for each of its lines or segments."""
    if path.suffix.lower() not in annotation_files.FORMATS and not (found := read_text_file(path, encoding)).is_toolbox:
        return found.text
    try:
        document = annotation_files.read(path, encoding=encoding)
        tiers = document.transcripts()
    except AmbiguousTiers:
        tiers = []
    untimed = [tier.untimed for tier in tiers if tier.untimed]
    if not tiers or len(untimed) > 1 or (untimed and document.segments):
        raise UserError(f"{path} has tiers or markers, and it is not clear what was said. Save that as plain text.")
    return "\n".join(untimed[0] if untimed else (segment.text for segment in document.segments))


def read_text_file(path: Path, encoding: str | None = None) -> TextFile:
    document = read_document(path, encoding)
    if has_markers(document):
        return TextFile("", [], is_toolbox=True)
    # Under a label that has a range of frequencies, Audacity writes them after a backslash.
    lines = {n: line for n, line in enumerate(document.split("\n"), 1) if line.strip() and not line.startswith("\\\t")}
    if lines and all("\t" in line and is_audio(line.partition("\t")[0]) for line in lines.values()):
        return TextFile("\n".join(line.partition("\t")[2] for line in lines.values()), [], is_printed=True)
    timed = {number: found for number, line in lines.items() if (found := _TIMED.fullmatch(line))}
    unit = _unit(list(timed.values())) if timed and len(timed) >= _LEAST_SHARE * len(lines) else None
    if unit:
        labels = [_label(number, line, timed.get(number)) for number, line in lines.items()]
        text = "\n".join(label.text for label in labels if label.text)
        return TextFile(text, labels if unit == "seconds" else [], had_times=True)
    has_cues = any(">" in found[2] and ":" in found[1] for found in timed.values())
    if has_cues and (cues := subtitles.read(path, encoding).segments):
        labels = [Label(int(cue.id), cue.text, cue.start, cue.end) for cue in cues]
        return TextFile("\n".join(cue.text for cue in cues), labels, had_times=True)
    if sum(bool(_STAMPED.match(line)) for line in lines.values()) >= max(2, len(lines) // 2):
        texts = [line[stamp.end() :] if (stamp := _STAMPED.match(line)) else line for line in lines.values()]
        return TextFile("\n".join(filter(None, texts)), [], had_times=True)
    return TextFile(document, [])


def _unit(lines: list[re.Match[str]]) -> str | None:
    """`seconds` or `samples`; None where the numbers may have been spoken, as in "1914 1918 was the war"."""
    spans = [(_seconds(line[1]), _seconds(line[3])) for line in lines]
    if sum(start <= end for start, end in spans) < _LEAST_SHARE * len(spans):
        return None
    has_tabs = all("\t" in line[2] for line in lines)
    if all(line[1].isdigit() and line[3].isdigit() for line in lines):
        is_long = max(end - start for start, end in spans) >= _FEWEST_SAMPLES
        if is_long and (spans[0][0] == 0 or spans[-1][1] > _LATEST_YEAR):
            return "samples"
        return "seconds" if has_tabs else None
    is_exact = all(re.search(r"[.,]\d\d", line[3]) for line in lines) and spans[0][0] < 1
    return "seconds" if has_tabs or is_exact or len(lines) > 1 or ">" in lines[0][2] else None


def _label(number: int, line: str, timed: re.Match[str] | None) -> Label:
    if timed is None:
        return Label(number, line.strip())
    return Label(number, (timed[4] or "").strip(), _seconds(timed[1]), _seconds(timed[3]))


def _seconds(time: str) -> float:
    parts = time.replace(",", ".").split(":")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))))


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
        if content.is_toolbox:
            row.drop(MALFORMED, "it has Toolbox markers, but no times. Export it from ELAN with its time codes.")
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


def read_audio_alone(recordings: Sequence[Path], root: Path, request: Request) -> Listing:
    top = root if root.is_dir() else root.parent
    store = AudioFolder(top)
    splits = {folder: split_of_folder(folder, top) for folder in {file.parent for file in recordings}}
    return Listing(
        [
            Row(request.name(file), None, store, file.relative_to(top).as_posix(), "", split=splits[file.parent])
            for file in recordings
        ]
    )
