"""Forced alignment: when each sentence, word and unit of a given text is spoken."""

import bisect
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from allograph.annotation.transcript import Sentence, Unplaced, Word
from allograph.audio.files import SAMPLE_RATE
from allograph.audio.pauses import FRAME_SECONDS, contiguous_segments, quiet_frames, runs, stands_out
from allograph.audio.vad import LONG_PAUSE
from allograph.core.console import progress
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.long_alignment import ANY, EXTRA_UNIT, FIRST_UNIT, GAP, Placed, align_words
from allograph.decoding.output import Output, ctc_log_probs
from allograph.inference.confidence import word_evidence
from allograph.inference.engine import Engine, Utterance
from allograph.inference.segmentation import padded
from allograph.inference.transcriber import timed_words
from allograph.inference.typed_text import Typed, typed_words
from allograph.inference.word_times import LAG, Spike, spans_from_spikes, timed_units
from allograph.models.saved import SavedModel

_NEVER = -30.0
# What stands in for the scores of a model that gives only a text: of another unit in a unit's place, and elsewhere.
_REPLACED, _INSERTED = -6.0, -8.0

LONGEST_SENTENCE = 20.0
_MARGIN = 0.1
_EXTRA_STRETCH = 5
# A word's confidence is a half at this cost for each unit. A short word is judged with its neighbours.
_DOUBTFUL_COST, _STEEPNESS = 0.35, 15
_NEIGHBOURS = np.array([0.25, 0.5, 1, 0.5, 0.25])

# A long pause, by the lack of sound and by the lack of anything that the model emits.
_QUIET_SECONDS, _WORDLESS_SECONDS = 0.4, 0.8
# A model is weak on this recording if the words that it finds cost this much for each unit.
_WEAK, _LENIENT_SKIP = 0.28, 0.6
# Words that were found in a row are believed if they have this many units, or if most of the words near them were too.
_SURE_RUN, _SURE_SENTENCE, _COMPANY = 30, 15, 6
# The longest that a digit, or another sign that the model lacks, takes to say.
_SECONDS_OF_A_SIGN = 0.8


class Emissions(NamedTuple):
    scores: np.ndarray
    """As `align_words` takes them. Only the text's own units are kept, or an hour of hanzi would take gigabytes."""
    frame_seconds: float
    quiet: np.ndarray
    """In the frames of `quiet_frames`."""
    seconds: float
    has_units: bool
    """Whether the times of single units mean anything."""


def emissions_of(saved: SavedModel, blocks: Iterable[np.ndarray], units: Sequence[str], lang: str | None) -> Emissions:
    """All the audio is heard, since the text may have what a detector would miss."""
    scores, quiet, frames, seconds, step = [], [], 0, 0.0, FRAME_SECONDS

    def work(batch: Sequence[Utterance], outputs: Sequence[Output]) -> Iterable[tuple[np.ndarray, float]]:
        return zip(_scores(saved, batch, outputs, units), (output.frame_seconds for output in outputs), strict=True)

    heard = Engine.of(saved).map(
        work, (Utterance(samples, lang, start) for start, samples in contiguous_segments(blocks))
    )
    for (samples, _, start, *_), (found, step) in progress(heard, "Listening", unit="utterance"):
        seconds = (start + len(samples)) / SAMPLE_RATE
        scores.append(_fitted(found, max(1, round(seconds / step) - frames), stands_out(samples)))
        frames += len(scores[-1])
        quiet.append(quiet_frames(samples))
    return Emissions(np.concatenate(scores), step, np.concatenate(quiet), seconds, bool(saved.model.alphabet))


def _scores(
    saved: SavedModel, batch: Sequence[Utterance], outputs: Sequence[Output], units: Sequence[str]
) -> list[np.ndarray]:
    if alphabet := saved.model.alphabet:
        ids = alphabet.encode(units)
        return [_from_ctc(ctc_log_probs(output), alphabet, ids) for output in outputs]
    columns = {unit: column for column, unit in enumerate(units, FIRST_UNIT)}
    texts = saved.decoder(outputs)
    return [_from_text(saved, *clip, columns) for clip in zip(batch, outputs, texts, strict=True)]


def _from_ctc(log_probs: np.ndarray, alphabet: Alphabet, ids: Sequence[int]) -> np.ndarray:
    # Models of little speech often misplace spaces, so a space counts as a blank.
    gaps = [alphabet.blank, *alphabet.encode(" ")]
    gap, best = np.logaddexp.reduce(log_probs[:, gaps], 1), np.delete(log_probs, gaps, 1).max(1)
    return np.column_stack([gap, best, log_probs[:, ids]]) - np.maximum(gap, best)[:, None]


def _from_text(
    saved: SavedModel, utterance: Utterance, output: Output, text: str, columns: dict[str, int]
) -> np.ndarray:
    """The spikes that a CTC model would give if it read what Whisper's decoder wrote, at the times of its attention."""
    scores = np.full((max(1, output.frames), FIRST_UNIT + len(columns)), _INSERTED)
    scores[:, GAP] = 0
    frame = -2
    for word in timed_words((0, utterance.samples), word_evidence(saved, output, text), saved.config.calibration):
        units = saved.vocabulary.segment(word.word)
        for unit, time in zip(units, np.linspace(word.start, word.end, len(units), endpoint=False), strict=True):
            frame = max(frame + 2, round((time + LAG) / output.frame_seconds))
            if frame < len(scores):
                scores[frame] = _REPLACED
                scores[frame, [ANY, columns.get(unit, ANY)]] = 0
    return scores


def _fitted(scores: np.ndarray, frames: int, has_sound: bool) -> np.ndarray:
    """Exactly so many frames, so that times do not drift. A model may give a few more or fewer."""
    fitted = np.full((frames, scores.shape[1]), _NEVER, np.float16)
    fitted[:, GAP] = 0
    if has_sound:
        fitted[: len(scores)] = np.maximum(scores[:frames], _NEVER)
    return fitted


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
        starts, spoken_until = [], 0.0
        for index, (word, typed, _) in enumerate(self.words):
            after_pause = isinstance(word, Unplaced) or word.start - spoken_until >= _QUIET_SECONDS
            if typed.opens_sentence or (typed.opens_after_pause and after_pause):
                starts.append(index)
            spoken_until = word.end if isinstance(word, Word) else spoken_until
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
    return align_emissions(emissions_of(saved, blocks, units, lang), units, typed)


def align_emissions(emissions: Emissions, units: Sequence[str], typed: Sequence[Typed]) -> Alignment:
    columns = {unit: column for column, unit in enumerate(units, FIRST_UNIT)}
    placed = placed_words(emissions, columns, typed)
    spikes = [_spikes(emissions, columns, typed[index], place) for index, place in placed.items()]
    spans = spans_from_spikes(spikes, emissions.quiet, emissions.seconds)
    words: list[Word | Unplaced] = [Unplaced(word.word) for word in typed]
    for index, emitted, (start, end), confidence in zip(placed, spikes, spans, _confidences(placed), strict=True):
        span = round(start, 3), round(end, 3)
        timed = timed_units(emitted, [spike.probability for spike in emitted], span) if emissions.has_units else ()
        words[index] = Word(typed[index].word, *span, confidence, timed)
    return Alignment(emissions.seconds, [Aligned(word, typed[at], placed.get(at)) for at, word in enumerate(words)])


def _joined(clauses: Sequence[Word | Unplaced]) -> Word | Unplaced:
    text, timed = "".join(clause.word for clause in clauses), [c for c in clauses if isinstance(c, Word)]
    if not timed:
        return Unplaced(text)
    # A clause that was not found makes the whole word doubtful, since nothing else would show it.
    confidence = min(clause.confidence for clause in clauses)
    return Word(text, timed[0].start, timed[-1].end, confidence, tuple(unit for c in timed for unit in c.units))


def _spikes(emissions: Emissions, columns: dict[str, int], typed: Typed, placed: Placed) -> list[Spike]:
    spikes, step = [], emissions.frame_seconds
    for (unit, near), (first, last) in zip(typed.units, placed.frames.tolist(), strict=True):
        peak = float(np.exp(emissions.scores[first : last + 1, columns[near]].max())) if near else 0.0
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


def placed_words(emissions: Emissions, columns: Mapping[str, int], typed: Sequence[Typed]) -> dict[int, Placed]:
    """By each word's place in the text, in order."""
    spoken = [index for index, word in enumerate(typed) if word.units and not word.is_unknown]
    if not spoken:
        return {}
    sentence_of = np.cumsum([word.opens_sentence or word.opens_after_pause for word in typed])
    opens = np.diff(sentence_of[spoken], prepend=0) > 0
    labels = [[columns.get(near or "", ANY) for _, near in typed[index].units] for index in spoken]
    unknown: dict[int, list[int]] = {}
    for index, word in enumerate(typed):
        if word.is_unknown:
            unknown.setdefault(bisect.bisect(spoken, index), []).append(index)
    found = _searched(emissions, labels, opens.tolist(), unknown)
    known = [len(word) - word.count(ANY) for word in labels]
    kept = _believable(np.array([place is not None for place in found]), known, list(map(len, labels)), opens)
    placed = {index: place for index, place, keep in zip(spoken, found, kept, strict=True) if place and keep}
    return dict(sorted(_with_unknown_words(placed, emissions, typed, spoken, unknown).items()))


def _with_unknown_words(
    placed: dict[int, Placed],
    emissions: Emissions,
    typed: Sequence[Typed],
    spoken: Sequence[int],
    unknown: Mapping[int, list[int]],
) -> dict[int, Placed]:
    """Give a word such as a number what the model hears between its neighbours, if it hears anything there."""
    sounding = np.flatnonzero(emissions.scores[:, GAP] < 0)
    pause = _QUIET_SECONDS / emissions.frame_seconds
    heard = []
    for place, indices in unknown.items():
        neighbours = spoken[max(place - 1, 0) : place + 1]
        if not all(index in placed for index in neighbours):
            continue
        last = placed[spoken[place - 1]].frames[-1, 1] if place else -math.inf
        first = placed[spoken[place]].frames[0, 0] if place < len(spoken) else math.inf
        frames = sounding[slice(*np.searchsorted(sounding, [last + 1, first]))]
        bursts = np.split(frames, np.flatnonzero(np.diff(frames) > pause) + 1)
        opens = typed[indices[0]].opens_sentence
        if opens:
            # Sound that runs on from the sentence before is that sentence's own.
            bursts = bursts[1:] if len(frames) and frames[0] - last < min(pause, first - bursts[0][-1]) else bursts
        sizes = [len(typed[index].units) for index in indices]
        longest = _SECONDS_OF_A_SIGN * (sum(sizes) + 1) / emissions.frame_seconds
        while len(bursts) > 1 and bursts[-1][-1] - bursts[0][0] > longest:
            bursts.pop(0 if opens else -1)
        frames = np.concatenate([frames[:0], *bursts])
        if len(frames) >= sum(sizes) + opens and frames[-1] - frames[0] <= longest:
            heard.append((indices, neighbours, np.array_split(frames, sum(sizes))))

    # A reader says all the verse numbers or none, so a breath before one verse is not its number.
    numbers = sum(word.is_numbering for word in typed)
    says_numbers = 2 * sum(typed[index].is_numbering for indices, *_ in heard for index in indices) > numbers
    for indices, neighbours, shares in heard:
        if not says_numbers and all(typed[index].is_numbering for index in indices):
            continue
        units = iter(shares)
        for index in indices:
            frames = np.array([own[[0, -1]] for own in itertools.islice(units, len(typed[index].units))])
            placed[index] = Placed(frames, EXTRA_UNIT * len(frames), 0, 0)
        for index in neighbours:
            beside = placed[index]
            placed[index] = beside._replace(extra_after=0) if index < indices[0] else beside._replace(extra_before=0)
    return placed


def _searched(
    emissions: Emissions, labels: list[list[int]], opens: list[bool], unknown: Collection[int]
) -> list[Placed | None]:
    """A weak model skips words that were spoken, so it tries again with less doubt.

    Any text can be made to fit that way. The result stands only if the words fit far better than in reverse order.
    """
    search = partial(align_words, emissions.scores, paused=_paused(emissions))
    strict = search(labels, opens, unknown_before=unknown).words
    costs = [place.cost / len(place.frames) for place in strict if place]
    if not costs or len(costs) > 0.95 * len(labels) or np.median(costs) < _WEAK:
        return strict
    lenient = search(labels, opens, skip_cost=_LENIENT_SKIP, unknown_before=unknown)
    mirrored = [len(labels) - place for place in unknown]
    control = search(labels[::-1], [True, *opens[:0:-1]], skip_cost=_LENIENT_SKIP, unknown_before=mirrored)
    return lenient.words if control.cost - lenient.cost > math.sqrt(sum(map(len, labels))) else strict


def _believable(found: np.ndarray, known: Sequence[int], lengths: Sequence[int], opens: np.ndarray) -> np.ndarray:
    """Some words of any text can be found in any long recording. A few among missing ones are chance."""
    kept, bounds = found.copy(), np.append(opens, True)
    for start, end in runs(found).tolist():
        units = sum(known[start:end])
        enough = units >= (_SURE_SENTENCE if bounds[start] and bounds[end] else _SURE_RUN)
        in_company = found[max(0, start - _COMPANY) : end + _COMPANY].mean() > 0.5
        # Signs that the model does not know fit any speech.
        kept[start:end] = (enough or in_company) and 3 * units >= sum(lengths[start:end])
    return kept


def _paused(emissions: Emissions) -> np.ndarray:
    step, paused = emissions.frame_seconds, np.zeros(len(emissions.scores), bool)
    quiet, wordless = runs(emissions.quiet) * FRAME_SECONDS, runs(emissions.scores[:, GAP] >= 0) * step
    for stretches, shortest in ((quiet, _QUIET_SECONDS), (wordless, _WORDLESS_SECONDS)):
        for start, end in stretches[np.diff(stretches)[:, 0] >= shortest].tolist():
            paused[round(start / step) : round(end / step)] = True
    return paused
