"""Give each clip of a corpus its text from a file of transcripts, which may have been made on another machine."""

import bisect
import math
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from allograph.core.errors import UserError
from allograph.corpus.clips import Clip
from allograph.corpus.gather import Corpus
from allograph.corpus.reading.files import AUDIO_SUFFIXES
from allograph.evaluation.transcripts_file import Line, read_transcripts

Subject = Path | str
"""What a line transcribes: one of the user's audio files, or a clip by its id."""


class Matched(NamedTuple):
    texts: dict[str, str]
    """By clip id. A clip that no line names is absent."""
    unused: int
    """How many lines name nothing that is scored."""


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

    texts: dict[str, str] = {}
    chosen = _best_lines(path, claims)
    for subject, line in chosen.items():
        if isinstance(subject, str):
            texts[subject] = line.text
        else:
            texts |= _by_clip(index.files[subject], line, path)
    return Matched(texts, len(lines) - len(chosen))


class _Index:
    def __init__(self, corpus: Corpus) -> None:
        origins = corpus.origins
        self.files: dict[Path, list[Clip]] = {}
        self.ids: dict[str, str] = {}
        self.endings: dict[tuple[str, ...], list[Subject]] = {}
        for clip in corpus.clips:
            self.ids[clip.id] = self.ids[PurePosixPath(clip.path).name] = clip.id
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
        if clip := self.ids.get(name):
            return _Claim(line, [clip], math.inf)
        parts = _parts(name)
        for start in range(len(parts)):
            if subjects := self.endings.get(parts[start:]):
                return _Claim(line, subjects, len(parts) - start)
        stored = self.ids.get(PurePosixPath(name).name)
        return _Claim(line, [stored], math.inf) if stored else None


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


def _by_clip(clips: Sequence[Clip], line: Line, path: Path) -> dict[str, str]:
    texts = {}
    middles = [part.middle for part in line.timed or []]
    for clip in clips:
        if not clip.start and clip.end is None:
            texts[clip.id] = line.text
        elif line.timed is None:
            raise UserError(
                f'{path}, line {line.number}: the corpus scores parts of "{line.name}", but this transcript has no '
                "times. Give the output of `allograph transcribe --format jsonl`, or a line for each clip under its "
                f"id, such as {clip.id}."
            )
        else:
            start = clip.start or 0.0
            first, last = (bisect.bisect_left(middles, time) for time in (start, start + clip.seconds))
            texts[clip.id] = " ".join(part.text for part in line.timed[first:last])
    return texts
