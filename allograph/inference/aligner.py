"""Find when each sentence, word and unit of a given text is spoken."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from allograph.annotation.transcript import Sentence, Unplaced, Word
from allograph.audio.speech import LONG_PAUSE
from allograph.decoding.long_alignment import FIRST_UNIT, Placed
from allograph.inference.cutting import padded
from allograph.inference.listening import Listened, listen
from allograph.inference.placing import placed_words
from allograph.inference.typed_text import Typed, typed_words
from allograph.inference.word_times import Spike, spans_from_spikes, timed_units
from allograph.models.saved import SavedModel

LONGEST_SENTENCE = 20.0
_MARGIN = 0.1
_EXTRA_STRETCH = 5
# A word's confidence is a half at this cost for each unit. A short word is judged with its neighbours.
_DOUBTFUL_COST, _STEEPNESS = 0.35, 15
_NEIGHBOURS = np.array([0.25, 0.5, 1, 0.5, 0.25])


class Aligned(NamedTuple):
    word: Word | Unplaced
    typed: Typed
    placed: Placed | None


class Alignment(NamedTuple):
    seconds: float
    words: Sequence[Aligned]

    @property
    def extra_stretches(self) -> int:
        """The number of places with speech that the text lacks."""
        placed = [word.placed for word in self.words if word.placed]
        amounts = [place.extra_before for place in placed] + [place.extra_after for place in placed[-1:]]
        return sum(amount >= _EXTRA_STRETCH for amount in amounts)

    def by_sentence(self) -> Iterator[Sequence[Aligned]]:
        """A sentence that is too long, as where the text has no punctuation, is parted at its pauses."""
        starts = [index for index, word in enumerate(self.words) if word.typed.opens_sentence]
        for start, end in itertools.pairwise([*starts, len(self.words)]):
            yield from _parted(self.words[start:end])

    def sentences(self) -> list[Sentence]:
        clauses: list[list[list[Word | Unplaced]]] = []
        for sentence in self.by_sentence():
            if not sentence[0].typed.continues:
                clauses.append([])
            for aligned in sentence:
                if not aligned.typed.continues:
                    clauses[-1].append([])
                clauses[-1][-1].append(aligned.word)
        groups = [[_joined(word) for word in sentence] for sentence in clauses]
        timed = [[word for word in group if isinstance(word, Word)] for group in groups]
        spans = iter(padded([(words[0].start, words[-1].end) for words in timed if words], _MARGIN, 0, self.seconds))
        sentences = []
        for group, words in zip(groups, timed, strict=True):
            start, end = next(spans) if words else (None, None)
            text = " ".join(word.word for word in group)
            sentences.append(Sentence(start, end, text, fmean(word.confidence for word in group), group))
        return sentences


def align(saved: SavedModel, blocks: Iterable[np.ndarray], text: str, lang: str | None = None) -> Alignment:
    saved.check_language(lang)
    typed = typed_words(text, saved, lang)
    units = sorted({near for word in typed for _, near in word.units if near})
    return align_listened(listen(saved, blocks, units, lang), units, typed)


def align_listened(listened: Listened, units: Sequence[str], typed: Sequence[Typed]) -> Alignment:
    columns = {unit: column for column, unit in enumerate(units, FIRST_UNIT)}
    placed = placed_words(listened, columns, typed)
    spikes = [_spikes(listened, columns, typed[index], place) for index, place in placed.items()]
    spans = spans_from_spikes(spikes, listened.quiet, listened.seconds)
    words: list[Word | Unplaced] = [Unplaced(word.word) for word in typed]
    for index, emitted, (start, end), confidence in zip(placed, spikes, spans, _confidences(placed), strict=True):
        span = round(start, 3), round(end, 3)
        timed = timed_units(emitted, [spike.probability for spike in emitted], span) if listened.has_units else ()
        words[index] = Word(typed[index].word, *span, confidence, timed)
    return Alignment(listened.seconds, [Aligned(word, typed[at], placed.get(at)) for at, word in enumerate(words)])


def _joined(clauses: Sequence[Word | Unplaced]) -> Word | Unplaced:
    text, timed = "".join(clause.word for clause in clauses), [c for c in clauses if isinstance(c, Word)]
    if not timed:
        return Unplaced(text)
    # A clause that was not found makes the whole word doubtful, since nothing else would show it.
    confidence = min(clause.confidence for clause in clauses)
    return Word(text, timed[0].start, timed[-1].end, confidence, tuple(unit for c in timed for unit in c.units))


def _spikes(listened: Listened, columns: dict[str, int], typed: Typed, placed: Placed) -> list[Spike]:
    spikes, step = [], listened.frame_seconds
    for (unit, near), (first, last) in zip(typed.units, placed.frames.tolist(), strict=True):
        peak = float(np.exp(listened.scores[first : last + 1, columns[near]].max())) if near else 0.0
        spikes.append(Spike(unit, first * step, (last + 1) * step, peak))
    return spikes


def _confidences(placed: dict[int, Placed]) -> list[float]:
    if not placed:
        return []
    costs = np.convolve([place.cost for place in placed.values()], _NEIGHBOURS)[2:-2]
    units = np.convolve([len(place.frames) for place in placed.values()], _NEIGHBOURS)[2:-2]
    return expit(_STEEPNESS * (_DOUBTFUL_COST - costs / units)).tolist()


def _parted(words: Sequence[Aligned]) -> Iterator[Sequence[Aligned]]:
    waiting = [words]
    while waiting:
        part = waiting.pop()
        timed = [(index, aligned.word) for index, aligned in enumerate(part) if isinstance(aligned.word, Word)]
        if len(timed) < 2 or timed[-1][1].end - timed[0][1].start <= LONGEST_SENTENCE:
            yield part
            continue
        pauses = {index: word.start - before.end for (_, before), (index, word) in itertools.pairwise(timed)}
        longest = max(pauses, key=lambda index: (round(pauses[index], 1), -abs(2 * index - len(part))))
        cuts = [index for index, pause in pauses.items() if pause >= LONG_PAUSE] or [longest]
        waiting += reversed([part[start:end] for start, end in itertools.pairwise([0, *cuts, len(part)])])
