"""Another system's file of transcripts: reading it, and giving each clip of a corpus its text."""

import itertools
import json
import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from allograph.audio.files import stream_audio
from allograph.audio.pauses import POWER_SECONDS, power_profile
from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.core.textfiles import read_lines
from allograph.corpus.card import Card
from allograph.corpus.cleanup import Cleaner
from allograph.corpus.clips import Clip
from allograph.corpus.files import AUDIO_SUFFIXES
from allograph.corpus.gather import Corpus
from allograph.corpus.splitting.keys import sentence_key
from allograph.corpus.tables.delimited import quoted_rows
from allograph.corpus.tables.formats import read_table
from allograph.corpus.tables.sheets import NoManifestError
from allograph.text.marks import SpeakerLabels

_FORMS = 'Each line should be a recording\'s path, a tab and its text, or a JSON object with "path" and "text".'
# Two systems seldom agree on a word's time more closely than this, in seconds.
_COLLAR = 0.25
# 30 dB below the mean power of the clips.
_SILENCE = 1e-3

Subject = Path | str
"""What a line transcribes: one of the user's audio files, or a clip by its id."""


class Word(NamedTuple):
    text: str
    time: float
    """Its middle. A word without times shares the stretch between its neighbours by its length."""
    earliest: float
    latest: float
    """The range in which its middle may lie."""
    segment: tuple[float, float]


class Line(NamedTuple):
    number: int
    name: str
    text: str
    words: list[Word] | None = None
    """In order of time, if it has times."""


def read_transcripts(path: Path) -> list[Line]:
    lines = [(number, line.rstrip("\r\n")) for number, line in read_lines(path) if line.strip()]
    if not lines:
        raise UserError(f"{path} is empty. {_FORMS}")
    if all(line.lstrip().startswith("{") for _, line in lines[:2]) and '"' in lines[0][1]:
        return [_from_json(path, *line) for line in lines]
    with suppress(NoManifestError):
        return _from_table(path)
    if not any("\t" in line for _, line in lines):
        raise UserError(f"{path}, line {lines[0][0]}: there is no tab. {_FORMS}")
    return [_from_cells(path, *row) for row in quoted_rows(iter(lines), "\t", width=2, audio=0)]


def _from_table(path: Path) -> list[Line]:
    """A table with a header, as a manifest has."""
    (sheet, *_) = read_table(path, Card())
    if not sheet.has_header:
        raise NoManifestError(f"{path} has no header.")
    lines = []
    for record in sheet.records:
        if record.fault:
            raise UserError(f"{path}, line {record.line}: {record.fault}")
        lines.append(Line(record.line, record.cells.get("audio", ""), record.cells.get("text", "")))
    if not lines:
        raise UserError(f"{path} has a header, but no transcripts.")
    return lines


def _from_cells(path: Path, number: int, cells: list[str]) -> Line:
    # An editor may have removed the tab before an empty transcript, and a spreadsheet may have added more.
    if any(cells[2:]):
        raise UserError(f"{path}, line {number}: there are more than two columns, and no header. {_FORMS}")
    return Line(number, cells[0].strip(), "".join(cells[1:]))


def _from_json(path: Path, number: int, line: str) -> Line:
    try:
        entry = json.loads(line)
        segments = entry.get("segments")
        words = None if segments is None else [word for segment in segments for word in _words(segment)]
        return Line(number, _string(entry["path"]), _string(entry["text"]), words and sorted(words, key=_time))
    except KeyError as error:
        raise UserError(f"{path}, line {number}: there is no {error}. {_FORMS}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path}, line {number}: {error}. {_FORMS}") from None


def _words(segment: Any) -> Iterator[Word]:
    entries = segment.get("words") or [{"word": word} for word in _string(segment["text"]).split()]
    texts, spans = [_string(entry["word"]).strip() for entry in entries], list(map(_span, entries))
    known = list(filter(None, spans))
    whole = _span(segment) or ((known[0][0], known[-1][1]) if known else None)
    if whole is None:
        raise ValueError("a segment has no times")
    for is_timed, run in itertools.groupby(range(len(texts)), lambda index: spans[index] is not None):
        indices = list(run)
        if is_timed:
            middles = {index: sum(spans[index] or ()) / 2 for index in indices}
            yield from (Word(texts[index], time, time, time, whole) for index, time in middles.items())
            continue
        before, after = spans[indices[0] - 1] if indices[0] else None, next(iter(spans[indices[-1] + 1 :]), None)
        start, end = before[1] if before else whole[0], after[0] if after else whole[1]
        edges = np.cumsum([0, *(len(texts[index]) + 1 for index in indices)])
        times = start + (end - start) * (edges[:-1] + edges[1:]) / 2 / edges[-1]
        for index, time in zip(indices, times.tolist(), strict=True):
            yield Word(texts[index], time, min(start, end), max(start, end), whole)


def _span(entry: Any) -> tuple[float, float] | None:
    if entry.get("start") is None or entry.get("end") is None:
        return None
    start, end = float(entry["start"]), float(entry["end"])
    # pandas, which some aligners use, writes NaN for a word that it could not place.
    return (start, end) if math.isfinite(start + end) else None


def _time(word: Word) -> float:
    return word.time


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{json.dumps(value)[:40]} should be a string")
    return value


@dataclass
class Matched:
    texts: dict[str, str] = field(default_factory=dict)
    """By clip id. A clip that no line names is absent."""
    unused: int = 0
    """How many lines name nothing that is scored."""
    overlapping: int = 0
    """How many clips share some of their time with another."""
    over_silence: int = 0
    """How many words lie between the clips where nothing sounds. The nearest clip has them."""
    outside: int = 0
    """How many words lie between the clips on sound that is not scored."""

    def notes(self, name: str) -> Iterator[str]:
        if self.unused:
            yield f"Left out: {counted(self.unused, 'line')} of {name} that repeat others, or name no scored clip."
        if self.overlapping:
            yield (
                f"{self.overlapping:,} clips overlap in time. Each word of {name} is scored once, in the clip that it "
                "fits best."
            )
        if self.over_silence:
            yield f"Counted as insertions: {counted(self.over_silence, 'word')} of {name} in silence outside the clips."
        if self.outside:
            yield (
                f"Not scored: {counted(self.outside, 'word')} of {name} outside every clip, where the recording has "
                "sound but no reference."
            )


class _Claim(NamedTuple):
    line: Line
    subjects: list[Subject]
    depth: float
    """How many of the last parts of the two paths agree. Infinite for the very file."""


def match_transcripts(path: Path, corpus: Corpus) -> Matched:
    lines, index = read_transcripts(path), _Index(corpus)
    claims = [claim for line in lines if (claim := index.claim(line, path.parent))]
    if not claims:
        example = next(iter(index.files), corpus.clips[0].id)
        raise UserError(
            f'No line of {path} names a clip that is scored: line {lines[0].number} has "{lines[0].name[:80]}", and '
            f'the corpus has "{example}". Check the corpus and --split, and that each line starts with the path.'
        )
    # Where some folders agree, train/001.wav is not test/001.wav.
    folders_agree = any(claim.depth > 1 for claim in claims)
    claims = [claim for claim in claims if claim.depth > 1 or not folders_agree or len(_parts(claim.line.name)) == 1]

    chosen = _best_lines(path, claims)
    matched = Matched(unused=len(lines) - len(chosen))
    cleaners = {part.source.name: part.cleaner for part in corpus.parts}
    cleaner_of = {clip.id: cleaners[clip.source] for clip in corpus.clips}
    labels = SpeakerLabels((line.text for line in lines), is_running=any(line.words for line in lines))
    for subject, line in chosen.items():
        if isinstance(subject, str):
            matched.texts[subject] = cleaner_of[subject].spoken(line.text, labels)
        else:
            clips = index.files[subject]
            _share_out(_spoken(line, cleaner_of[clips[0].id], labels), clips, subject, path, matched)
    matched.texts = {clip: cleaner_of[clip](text) for clip, text in matched.texts.items()}
    return matched


def _spoken(line: Line, cleaner: Cleaner, labels: SpeakerLabels) -> Line:
    """The line without marks and labels. One such as [music playing] may lie between two clips, or across them."""
    words = line.words or []
    text = cleaner.spoken(" ".join(word.text for word in words), labels)
    starts = itertools.accumulate((len(word.text) + 1 for word in words), initial=0)
    cut = (word._replace(text=text[at : at + len(word.text)]) for word, at in zip(words, starts, strict=False))
    return line._replace(
        text=cleaner.spoken(line.text, labels), words=line.words and [word for word in cut if word.text.strip()]
    )


class _Index:
    def __init__(self, corpus: Corpus) -> None:
        origins = corpus.origins
        self.files: dict[Path, list[Clip]] = {}
        self.ids = {clip.id for clip in corpus.clips}
        self.endings: dict[tuple[str, ...], list[Subject]] = {}
        for clip in corpus.clips:
            if file := origins[clip.id].path:
                self.files.setdefault(file.absolute(), []).append(clip)
            else:
                self._add(clip.id)
        for file in self.files:
            self._add(file)
        self.real = {os.path.realpath(file): file for file in self.files}

    def _add(self, subject: Subject) -> None:
        parts = _parts(str(subject))
        for start in range(len(parts)):
            self.endings.setdefault(parts[start:], []).append(subject)

    def claim(self, line: Line, beside: Path) -> _Claim | None:
        name = line.name.replace("\0", "")
        for place in (name, beside / name):
            if file := self.real.get(os.path.realpath(place)):
                return _Claim(line, [file], math.inf)
        if name in self.ids:
            return _Claim(line, [name], math.inf)
        parts = _parts(name)
        for start in range(len(parts)):
            if subjects := self.endings.get(parts[start:]):
                return _Claim(line, subjects, len(parts) - start)
        last = PurePosixPath(name).name
        return _Claim(line, [last], math.inf) if last in self.ids else None


def _parts(name: str) -> tuple[str, ...]:
    """Without the ending, since another system may have been given the audio in another format."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return (path.with_suffix("") if path.suffix.lower() in AUDIO_SUFFIXES else path).parts


def _best_lines(path: Path, claims: Sequence[_Claim]) -> dict[Subject, Line]:
    best: dict[Subject, _Claim] = {}
    for claim in sorted(claims, key=lambda claim: -claim.depth):
        line, subject = claim.line, claim.subjects[0]
        if len(claim.subjects) > 1:
            raise UserError(
                f'{path}, line {line.number}: "{line.name}" could be {subject} or {claim.subjects[1]}. '
                "Give enough of each path to tell them apart."
            )
        rival = best.setdefault(subject, claim)
        if rival.depth == claim.depth and rival.line.text != line.text:
            raise UserError(
                f"{path}, lines {rival.line.number} and {line.number}: two transcripts of {subject}. Remove one."
            )
    return {subject: claim.line for subject, claim in best.items()}


def _share_out(line: Line, clips: Sequence[Clip], recording: Path, path: Path, matched: Matched) -> None:
    """Give each word of a recording's transcript to one of its clips at most."""
    parts = [clip for clip in clips if clip.start or clip.end is not None]
    if len(clips) == 1 and not parts:
        matched.texts[clips[0].id] = line.text
        return
    if parts and line.words is None:
        raise UserError(
            f'{path}, line {line.number}: the corpus scores parts of "{line.name}", but this transcript has no '
            "times. Give the output of `allograph transcribe --format jsonl`, or a line for each clip under its "
            f"id, such as {parts[0].id}."
        )
    starts = np.array([clip.start or 0.0 for clip in clips])
    ends = starts + [clip.seconds for clip in clips]
    words = line.words if line.words is not None else list(_words({"text": line.text, "start": 0, "end": ends.max()}))
    choices = [_choices(word, starts, ends) for word in words]
    owners = _best_owners([sentence_key(word.text) for word in words], choices, [sentence_key(c.text) for c in clips])

    strays = [index for index, owner in enumerate(owners) if owner is None]
    silent = _is_silent(recording, [words[index].time for index in strays], starts, ends)
    for index in itertools.compress(strays, silent):
        owners[index] = int(np.maximum(starts - words[index].time, words[index].time - ends).argmin())
    matched.over_silence += sum(silent)
    matched.outside += owners.count(None)
    matched.overlapping += sum(
        (np.minimum(end, ends) - np.maximum(start, starts) > _COLLAR).sum().item() > 1
        for start, end in zip(starts, ends, strict=True)
    )
    texts: dict[int | None, list[str]] = {}
    for word, owner in zip(words, owners, strict=True):
        texts.setdefault(owner, []).append(word.text)
    matched.texts |= {clip.id: " ".join(texts.get(number, [])) for number, clip in enumerate(clips)}


def _choices(word: Word, starts: np.ndarray, ends: np.ndarray) -> list[int | None]:
    """The clips that a word may belong to, the likeliest first. None, if it comes first, is outside them all."""
    near = np.flatnonzero((starts < word.latest + _COLLAR) & (ends > word.earliest - _COLLAR)).tolist()
    first, last = word.segment

    def unlikeliness(clip: int) -> tuple[float, float]:
        distance = max(starts[clip] - word.time, word.time - ends[clip], 0)
        return distance, abs(starts[clip] - first) + abs(ends[clip] - last)

    near.sort(key=unlikeliness)
    return [*near] if near and not unlikeliness(near[0])[0] else [None, *near]


def _best_owners(words: Sequence[str], choices: Sequence[list[int | None]], texts: Sequence[str]) -> list[int | None]:
    """Move one word at a time to another clip that it may belong to, for as long as that lowers the errors.

    This is the greedy search for the optimal reference combination (ORC) that meetings are scored by.
    """
    owners = [options[0] for options in choices]
    members: dict[int | None, set[int]] = defaultdict(set)
    for index, owner in enumerate(owners):
        members[owner].add(index)

    def change(clip: int | None, index: int) -> int:
        """In the clip's errors, if it gained the word or lost it."""
        if clip is None:
            return 0
        before, after = ("".join(words[i] for i in sorted(own)) for own in (members[clip], members[clip] ^ {index}))
        return Levenshtein.distance(texts[clip], after) - Levenshtein.distance(texts[clip], before)

    moved = True
    while moved:
        moved = False
        for index, options in enumerate(choices):
            for other in options:
                if other not in (None, owners[index]) and change(owners[index], index) + change(other, index) < 0:
                    members[owners[index]].remove(index)
                    members[other].add(index)
                    owners[index], moved = other, True
    return owners


def _is_silent(recording: Path, times: Sequence[float], starts: np.ndarray, ends: np.ndarray) -> list[bool]:
    """Whether the recording is far quieter around each time than it is in its clips."""
    if not times:
        return []
    power = power_profile(stream_audio(recording))
    moments = np.arange(len(power)) * POWER_SECONDS
    inside = np.zeros(len(power), bool)
    for first, last in np.searchsorted(moments, np.stack([starts, ends], 1)):
        inside[first:last] = True
    limit = power[inside].mean() * _SILENCE if inside.any() else 0
    around = np.searchsorted(moments, np.add.outer(times, [-_COLLAR, _COLLAR]))
    return [bool(power[first:last].max(initial=0) <= limit) for first, last in around]
