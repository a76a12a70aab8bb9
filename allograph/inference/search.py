"""Find where words are said in untranscribed recordings, from their spelling or from a spoken example."""

import bisect
import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allograph.annotation import files
from allograph.annotation.provenance import Finder, beside
from allograph.annotation.transcript import Segment, State
from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.audio.pauses import FRAME_SECONDS, quiet_frames, stands_out
from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.decoding.spotting import CODE_SECONDS, Matches, Tape, missing_letters
from allograph.inference.index import EmissionIndex, Index, OnProgress, SoundIndex, model_key
from allograph.inference.segmentation import excerpts
from allograph.inference.word_times import LAG
from allograph.text.spelling import Spelling

LONGEST_QUERY, LONGEST_EXAMPLE, SHORTEST_EXAMPLE = 100, 10.0, 0.15
"""In letters, and in seconds."""

# In seconds: the words around a hit, the sound around an example, and the sound after a word's last label.
_CONTEXT, _EXAMPLE_CONTEXT, _TAIL = 1.5, 0.3, 0.12
# A match whose middle is in a line ends at most this many seconds after it.
_OVERHANG = 5
_DECIDING = (State.CHECKED, State.ALIGNED, State.CLEARED)
_LEAST_SCORE = 0.001
# The model's times for a word in a person's text are taken if it scores this much. Otherwise the whole line is given.
_WELL_PLACED = 0.1


class Hit(NamedTuple):
    path: Path
    start: float
    end: float
    score: float
    """The probability that it is right. It is 1 in a person's text."""
    context: str = ""


class _Line(NamedTuple):
    start: float
    end: float
    text: str
    spelt: str


class Example(NamedTuple):
    """A spoken query."""

    samples: np.ndarray
    """With some of what is around it, which the encoder needs."""
    first: float
    last: float
    """The times in `samples` at which its own sound begins and ends."""

    @classmethod
    def of(cls, path: Path, start: float, end: float) -> "Example":
        if not (start >= 0 and SHORTEST_EXAMPLE <= end - start <= LONGEST_EXAMPLE):
            raise UserError(
                f"The example runs from {start:g} to {end:g} s. Mark {SHORTEST_EXAMPLE} to {LONGEST_EXAMPLE:g} s."
            )
        lead = min(start, _EXAMPLE_CONTEXT)
        (samples,) = excerpts(stream_audio(path), [(start - lead, end + _EXAMPLE_CONTEXT)])
        own = samples[round(lead * SAMPLE_RATE) : round((lead + end - start) * SAMPLE_RATE)]
        if len(own) < SHORTEST_EXAMPLE * SAMPLE_RATE:
            raise UserError(f"{path} ends before the example at {start:g} s. Give its start and end in seconds.")
        sound = np.flatnonzero(~quiet_frames(own))
        if not stands_out(samples) or len(sound) * FRAME_SECONDS <= CODE_SECONDS:
            raise UserError(f"{path} is silent from {start:g} to {end:g} s. Mark a stretch in which the word is said.")
        return cls(samples, lead + sound[0] * FRAME_SECONDS, lead + (sound[-1] + 1) * FRAME_SECONDS)

    def codes(self, index: SoundIndex) -> np.ndarray:
        return index.codes(self.samples)[round(self.first / CODE_SECONDS) : math.ceil(self.last / CODE_SECONDS)]


class Search:
    """Each query first indexes whatever is new or has changed among `paths`.

    `model` is a trained model's folder. For `like` alone it may be a published model's name, or None. The index is
    kept in `folder`, or else in the cache.
    """

    def __init__(
        self,
        model: Path | None,
        paths: Sequence[Path],
        folder: Path | None = None,
        lang: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.model, self.paths, self._folder, self._lang, self._on_progress = model, paths, folder, lang, on_progress
        self.failed: dict[Path, str] = {}
        """The recordings that the last query could not read, each with the cause."""
        self._emissions: EmissionIndex | None = None
        self._sounds: SoundIndex | None = None
        self._lines: dict[Path, tuple[object, list[_Line]]] = {}

    def update(self) -> None:
        """Index the recordings for the kind of query that the model allows, ahead of any."""
        self._update(self._emission_index() if self.model else self._sound_index())

    def words(self, query: str, top: int = 20) -> list[Hit]:
        """The best hits for a word, a part of a word or a phrase, typed as the corpus was."""
        index = self._emission_index()
        spelling, alphabet = index.config.spelling(), index.alphabet
        text = spelling(query, self._lang)
        if not 0 < len(text) <= LONGEST_QUERY:
            raise UserError(f"The query has {len(text)} letters once it is normalised. Give 1 to {LONGEST_QUERY}.")
        if missing := missing_letters(text, alphabet):
            raise UserError(
                f"This model cannot write {', '.join(f'“{letter}”' for letter in missing)}, which its training text "
                "lacked. Spell the query as the transcripts would, or search by sound with --like FILE START END."
            )
        self._update(index)
        hits, corrected = [], self._corrected(spelling)
        saying = {path: [line for line in lines if text in line.spelt] for path, lines in corrected.items()}
        for paths, tape in index.tapes:
            matches = tape.typed(text, alphabet)
            for hit, first, last in _best(tape, paths, matches, top, corrected, -LAG, _TAIL):
                hits.append(hit._replace(context=tape.reading(first, last, alphabet, _CONTEXT)))
            for number, path in enumerate(paths):
                hits += (
                    hit for line in saying.pop(path, []) for hit in _in_line(tape, number, path, matches, line, text)
                )
        hits += (Hit(path, line.start, line.end, 1.0, line.text) for path, lines in saying.items() for line in lines)
        return _ranked(hits, top)

    def like(self, path: Path, start: float, end: float, top: int = 20) -> list[Hit]:
        """The stretches that sound most like this one, which is among them if its recording is searched."""
        example = Example.of(path, start, end)
        index = self._sound_index()
        self._update(index)
        if not index.tapes:
            return []
        codes = example.codes(index)
        hits: list[Hit] = []
        for paths, tape in index.tapes:
            hits += (hit for hit, *_ in _best(tape, paths, tape.like(codes), top, {}, 0, CODE_SECONDS))
        texts = _Texts()

        def with_context(hit: Hit) -> Hit:
            around = (line.text for line in texts.lines(hit.path) if line.start < hit.end and line.end > hit.start)
            return hit._replace(context=" ".join(around))

        return list(map(with_context, _ranked(hits, top)))

    def _emission_index(self) -> EmissionIndex:
        if self.model is None:
            raise UserError(
                "Searching for typed words needs a trained model. Train one, or search by a spoken example."
            )
        if self._emissions is None or self._emissions.key != model_key(self.model, self._folder):
            self._emissions, self._lines = EmissionIndex(self.model, self._lang, self._folder), {}
        return self._emissions

    def _sound_index(self) -> SoundIndex:
        if self._sounds is None or self._sounds.key != self._sounds.current_key():
            self._sounds = SoundIndex(self.model, self._folder)
        return self._sounds

    def _update(self, index: Index) -> None:
        index.update(self.paths, self._on_progress)
        self.failed = index.failed

    def _corrected(self, spelling: Spelling) -> dict[Path, list[_Line]]:
        """The lines that a person wrote, approved or emptied, in the annotation file beside each recording."""
        found, texts = {}, _Texts()
        for path in self.paths:
            if version := texts.version(path):
                if path not in self._lines or self._lines[path][0] != version:
                    lines = (line for line in texts.lines(path) if line.state in _DECIDING)
                    spelt = [_Line(line.start, line.end, line.text, spelling(line.text, self._lang)) for line in lines]
                    self._lines[path] = version, spelt
                found[path] = self._lines[path][1]
        return found


class _Texts:
    """The annotation files that have the names of recordings. Each folder is looked through once."""

    def __init__(self) -> None:
        self._listed, self._finder, self.lines = cache(self._files_in), cache(Finder.in_folder), cache(self._lines)

    def version(self, recording: Path) -> list[object]:
        """Changes with the file and with its provenance. It is empty if there is no file."""
        file = self._listed(recording.parent).get(recording.stem)
        own = [path for path in (file, beside(file)) if path.is_file()] if file else []
        return [(path, path.stat().st_mtime_ns, path.stat().st_size) for path in own]

    def _lines(self, recording: Path) -> list[Segment]:
        """In the order of time, on the recording's clock."""
        if not (file := self._listed(recording.parent).get(recording.stem)):
            return []
        try:
            document = files.read(file, finder=self._finder(file.parent))
            segments = document.segments
        except UserError as error:
            warn(f"The text of {file} is not searched, only its recording. {error}")
            return []
        origin = next((link.origin for link in document.links if link.is_audio), 0.0)
        return [one._replace(start=one.start + origin, end=one.end + origin) for one in segments]

    @staticmethod
    def _files_in(folder: Path) -> dict[str, Path]:
        """By stem, the file whose format comes first in `files.FORMATS`."""
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
        return {
            file.stem: file for suffix in reversed(files.FORMATS) for file in entries if file.suffix.lower() == suffix
        }


def _best(
    tape: Tape,
    paths: Sequence[Path],
    matches: Matches,
    top: int,
    corrected: dict[Path, list[_Line]],
    lead: float,
    tail: float,
) -> Iterator[tuple[Hit, int, int]]:
    """The best matches that overlap neither each other nor a person's text, each with its first and last frame."""
    scores = matches.scores.copy()
    for number, path in enumerate(paths):
        for line in corrected.get(path, []):
            scores[_within(tape, number, matches, line)] = 0
    for place in _distinct(matches, scores, np.flatnonzero(scores >= _LEAST_SCORE), top):
        first, last = int(matches.first[place]), int(matches.last[place])
        span = _span(tape, first, last, lead, tail)
        yield Hit(paths[tape.recording_of(first)], *span, float(scores[place])), first, last


def _in_line(tape: Tape, number: int, path: Path, matches: Matches, line: _Line, text: str) -> list[Hit]:
    """A hit for each time that a person's line has the text, as far as the model can tell where."""
    places = _within(tape, number, matches, line)
    found = _distinct(matches, matches.scores, places[matches.scores[places] >= _WELL_PLACED], line.spelt.count(text))
    spans = [_span(tape, matches.first[place], matches.last[place], -LAG, _TAIL) for place in found]
    return [Hit(path, *span, 1.0, line.text) for span in spans or [line[:2]]]


def _within(tape: Tape, recording: int, matches: Matches, line: _Line) -> np.ndarray:
    """The places of the matches whose middle lies in a line."""
    begin, end = tape.bounds[recording : recording + 2]
    limits = np.array([max(0, 100 * time) for time in (line.start, line.end + _OVERHANG)], tape.times.dtype)
    near = np.arange(*np.searchsorted(matches.last, begin + np.searchsorted(tape.times[begin:end], limits)))
    middles = (tape.times[matches.first[near]] + tape.times[matches.last[near]]) / 200 - LAG
    return near[(line.start - LAG <= middles) & (middles <= line.end)]


def _distinct(matches: Matches, scores: np.ndarray, places: np.ndarray, most: int) -> Iterator[int]:
    """The best of these matches, each of which shares no frame with a better one."""
    taken: list[tuple[int, int]] = []
    for place in places[np.argsort(-scores[places], kind="stable")].tolist():
        if len(taken) == most:
            return
        span = int(matches.first[place]), int(matches.last[place])
        at = bisect.bisect(taken, span)
        if all(first > span[1] or last < span[0] for first, last in taken[max(at - 1, 0) : at + 1]):
            taken.insert(at, span)
            yield place


def _span(tape: Tape, first: int, last: int, lead: float, tail: float) -> tuple[float, float]:
    return round(max(0.0, float(tape.times[first]) / 100 + lead), 2), round(float(tape.times[last]) / 100 + tail, 2)


def _ranked(hits: list[Hit], top: int) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.path, hit.start))[:top]
