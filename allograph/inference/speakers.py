"""Speaker identification: tell which of some named voices speaks, and where the speaker changes.

Each voice is a full-covariance Gaussian over cepstra and pitch, fitted to a few named clips. It needs no trained
model, and is held in memory only.
"""

import itertools
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.corpus.rows import Row
from allograph.inference.segmentation import excerpts

Stretch = tuple[Path, float, float]
"""A recording, and a start and an end in seconds."""

MOST_SPEAKERS = 100

# The most clips of a speaker that are read, and the most seconds of each.
_CLIPS_TAKEN, _LONGEST_CLIP = 20, 30
_HOP, _WINDOW, _FFT, _BANDS, _CEPSTRA = 320, 640, 1024, 64, 32
# The periods of 500 and of 60 Hz.
_SHORTEST_PERIOD, _LONGEST_PERIOD = 32, 267
# In frames. More of a voice costs time and changes little, and less than the least says nothing.
_MOST_FRAMES, _LEAST_FRAMES, _CLIP_FRAMES = 2000, 10, 300
# The named voices with their vocal tracts stretched by these factors stand for all other voices.
_WARPS = (0.88, 1.13)
_SHRINKAGE, _FEW_FRAMES = 0.3, 200
# The rest are log-likelihoods. A frame counts this much against a voice at most, since it may be a cough or a door.
_WORST_FRAME = 8.0
_CHANGE_IN_PAUSE, _CHANGE_IN_SPEECH = 30.0, 120.0
_PAUSE_FRAMES, _CLEAR_PAUSE_FRAMES, _JUDGED_FRAMES = 8, 12, 50
_STRANGER_COST, _OVERLAP_COST = 3.0, 1.2
# A logistic regression of whether a turn is a known voice's. It weighs the voice's lead over the background and over
# the next voice, the turn's distance from the voice, the usual distance of that voice's own clips and of any voice's,
# and the log of the turn's length, since a short turn strays further.
_WEIGHTS, _BIAS = np.array([0.35, 0.14, -3.3, 2.17, 1.12, -1.85]), 13.1
_CLEAR_LEAD, _LONG_TURN = 14.0, 200
# These stand in where a speaker has only one clip, and where there is only one speaker.
_USUAL_DISTANCE, _USUAL_LEAD = 5.3, 6.0


class Turn(NamedTuple):
    start: int
    end: int
    """Indexes of samples."""
    speaker: str | None
    """None is an unknown voice, or several at once."""


class _Frames(NamedTuple):
    power: np.ndarray
    """Frames by mel bands, relative to the loudest speech."""
    pitch: np.ndarray
    """The log of each frame's period, and how periodic it is."""

    def take(self, places: np.ndarray | slice) -> "_Frames":
        return _Frames(self.power[places], self.pitch[places])

    def features(self) -> np.ndarray:
        floored = self.power + 1e-5 * self.power.max(1, keepdims=True) + 1e-12
        return np.column_stack([np.log(floored) @ _cosines(), self.pitch])


class _Voice(NamedTuple):
    frames: _Frames
    clips: np.ndarray
    """The number of each frame's clip."""
    warped: _Frames
    noise: np.ndarray


class _Gaussian:
    def __init__(self, features: np.ndarray, pooled: np.ndarray) -> None:
        # A short sample cannot fix a whole covariance, so it borrows from all the voices'.
        weight = max(_SHRINKAGE, 100 / (100 + len(features)))
        self.mean = features.mean(0)
        self.whitener = np.linalg.cholesky(np.linalg.inv((1 - weight) * np.cov(features.T) + weight * pooled))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.log(np.diag(self.whitener)).sum() - (((features - self.mean) @ self.whitener) ** 2).sum(1) / 2


class Voices:
    def __init__(self, voices: Mapping[str, _Voice]) -> None:
        self.names, self._voices = list(voices), list(voices.values())

    @classmethod
    def of(cls, named: Iterable[tuple[str, np.ndarray]]) -> "Voices":
        """From clips of one speaker each, with that speaker's name."""
        heard: dict[str, list[_Voice]] = {}
        for name, samples in named:
            for start in range(0, len(samples), _CLIP_FRAMES * _HOP):
                own = heard.get(name, [])
                if sum(len(clip.clips) for clip in own) < _MOST_FRAMES:
                    clip = _enrolled(samples[start : start + _CLIP_FRAMES * _HOP], len(own))
                    if len(clip.clips) >= _LEAST_FRAMES:
                        heard[name] = [*own, clip]
        if not heard:
            raise UserError("No clip with a speaker's name holds speech. Name the speaker of a few whole sentences.")
        return cls({name: _joined(heard[name]) for name in sorted(heard)})

    @classmethod
    def in_spans(cls, named: Sequence[tuple[Path, float, float, str]]) -> "Voices":
        return cls.of((named[place][3], samples) for place, samples in _samples_of([span[:3] for span in named]))

    @classmethod
    def in_corpus(cls, corpus: Path, lang: str) -> "Voices":
        """From a few of each speaker's clips, spread over the corpus. Only those are decoded."""
        with tempfile.TemporaryDirectory() as scratch:
            rows: dict[str, list[Row]] = {}
            for row in _rows(corpus, lang, Path(scratch)):
                if row.speaker and row.reason in (None, "no text"):
                    rows.setdefault(row.speaker, []).append(row)
            if not 0 < len(rows) <= MOST_SPEAKERS:
                raise UserError(
                    f"{corpus} names {len(rows):,} speakers, and --speakers takes 1 to {MOST_SPEAKERS}. Give clips of "
                    "those who speak here, with a `speaker` column or on a tier for each."
                )
            chosen = [row for own in rows.values() for row in own[:: math.ceil(len(own) / _CLIPS_TAKEN)]]
            voices = cls.of((chosen[place].speaker or "", samples) for place, samples in _samples_of_rows(chosen))
        if unheard := sorted(rows.keys() - set(voices.names)):
            warn(f"{corpus} has no speech that could be read for {', '.join(unheard)}, who will count as unknown.")
        return voices

    def name(self, samples: np.ndarray) -> str | None:
        """The speaker of at least four fifths of a clip, if it has one and that voice is known."""
        lengths: dict[str | None, int] = {}
        for turn in self.turns(samples):
            lengths[turn.speaker] = lengths.get(turn.speaker, 0) + turn.end - turn.start
        return next((name for name, length in lengths.items() if length >= 0.8 * len(samples)), None)

    def name_spans(self, spans: Sequence[Stretch]) -> list[str | None]:
        names = {place: self.name(samples) for place, samples in _samples_of(spans)}
        return [names[place] for place in range(len(spans))]

    def turns(self, samples: np.ndarray) -> list[Turn]:
        """An utterance, cut where its speaker changes. The turns cover all of it."""
        frames = _analysed(samples)
        places = np.flatnonzero(_is_speech(frames.power))
        if len(places) < _LEAST_FRAMES:
            return [Turn(0, len(samples), None)]
        features, models = frames.take(places).features(), _Models(self._voices, _noise(frames.power))
        scores = models.scores(features)
        costs = np.where(np.diff(places, prepend=0) > _PAUSE_FRAMES, _CHANGE_IN_PAUSE, _CHANGE_IN_SPEECH)
        states = _best_states(np.maximum(scores - scores.max(1, keepdims=True), -_WORST_FRAME), costs)

        turns: list[Turn] = []
        for first, end in itertools.pairwise(_edges(states, np.diff(places, prepend=0))):
            voice = models.identify(features[first:end], scores[first:end])
            name = None if voice is None else self.names[voice]
            stop = int(places[end - 1] + places[end]) * _HOP // 2 if end < len(places) else len(samples)
            if turns and turns[-1].speaker == name:
                turns[-1] = turns[-1]._replace(end=stop)
            else:
                turns.append(Turn(turns[-1].end if turns else 0, stop, name))
        return turns


class _Models:
    """The voices as they would sound in one utterance's noise."""

    def __init__(self, voices: Sequence[_Voice], noise: np.ndarray) -> None:
        noisy = [_in_noise(voice.frames, voice.noise, noise) for voice in voices]
        self.frames = [frames.take(kept) for frames, kept in noisy]
        clips = [voice.clips[kept] for voice, (_, kept) in zip(voices, noisy, strict=True)]
        self.features = [frames.features() for frames in self.frames]
        warped = (_in_noise(voice.warped, voice.noise, noise) for voice in voices)
        others = [frames.take(kept).features() for frames, kept in warped]
        # Every voice has the same share of the background, however much of it there is.
        shares = [
            np.resize(part, (rows, part.shape[1]))
            for parts, rows in ((self.features, 300), (others, 600))
            for part in parts
        ]
        everyone = np.concatenate(shares)
        # A line or two do not show all the ways in which a voice varies.
        weight = 1 / (1 + (sum(map(len, self.features)) / _FEW_FRAMES) ** 2)
        within = np.mean([np.cov(own.T) for own in self.features], 0)
        self.pooled = (1 - weight) * within + weight * np.cov(everyone.T) + 1e-3 * np.eye(_CEPSTRA + 2)
        self.known = [_Gaussian(own, self.pooled) for own in self.features]
        self.usual = list(map(self._usual_distance, self.features, clips))
        self.background = _Gaussian(everyone, self.pooled)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Frames by states: each known voice, a stranger, and the two likeliest voices at once."""
        known = np.column_stack([voice(features) for voice in self.known])
        overlap = np.full(len(features), -np.inf)
        if len(self.known) > 1:
            wins = np.bincount(known.argmax(1), minlength=len(self.known))
            one, other = (self.frames[voice] for voice in np.argsort(-wins)[:2])
            overlap = _Gaussian(_mixed(one, other).features(), self.pooled)(features)
        return np.column_stack([known, self.background(features) - _STRANGER_COST, overlap - _OVERLAP_COST])

    def identify(self, features: np.ndarray, scores: np.ndarray) -> int | None:
        means = scores.mean(0)
        voice = int(means[:-2].argmax())
        if means[-1] > means[voice]:
            return None
        over_background = means[voice] - means[-2] - _STRANGER_COST
        over_next = means[voice] - np.sort(means[:-2])[-2] if len(self.known) > 1 else _USUAL_LEAD
        distances = self._distance(features, self.features[voice]), self.usual[voice], np.mean(self.usual)
        signs = [over_background, min(over_next, _CLEAR_LEAD), *distances, np.log(min(len(features), _LONG_TURN))]
        return voice if _WEIGHTS @ signs + _BIAS > 0 else None

    def _usual_distance(self, own: np.ndarray, clips: np.ndarray) -> float:
        """The mean distance of each of a voice's clips from its others."""
        if not np.ptp(clips):
            return _USUAL_DISTANCE
        return fmean(self._distance(own[clips == clip], own[clips != clip]) for clip in set(clips))

    def _distance(self, one: np.ndarray, other: np.ndarray) -> float:
        """The log of the Mahalanobis distance of two means, allowing for how little a short clip's mean says."""
        difference = one.mean(0) - other.mean(0)
        squared = difference @ np.linalg.solve(self.pooled, difference)
        return float(np.log(squared / (1 / len(one) + 1 / len(other) + 1 / 80) + 1e-9))


def _rows(corpus: Path, lang: str, scratch: Path) -> list[Row]:
    # The corpus's readers take a while to import.
    from allograph.corpus.sources import sources_of
    from allograph.corpus.subcorpus import read_subcorpora

    sources = sources_of(corpus, lang)
    try:
        parts = read_subcorpora(sources, lang, scratch)
    except UserError as error:
        # A table of clips and speakers needs no text.
        untranscribed = [replace(one, card=one.card.model_copy(update={"transcripts": False})) for one in sources]
        try:
            parts = read_subcorpora(untranscribed, lang, Path(tempfile.mkdtemp(dir=scratch)))
        except UserError:
            raise error from None
    return [row for part in parts for row in part.rows]


def _samples_of_rows(rows: Sequence[Row]) -> Iterator[tuple[int, np.ndarray]]:
    sharing: dict[object, list[int]] = {}
    for place, row in enumerate(rows):
        sharing.setdefault((id(row.store), row.audio, row.channel), []).append(place)
    for places in sharing.values():
        try:
            first = rows[places[0]]
            path = first.store.fetch(first.audio)
            starts = [rows[place].start or 0.0 for place in places]
            spans = [
                (path, start, min(rows[place].end or math.inf, start + _LONGEST_CLIP))
                for place, start in zip(places, starts, strict=True)
            ]
            yield from ((places[at], samples) for at, samples in _samples_of(spans, first.channel))
        except UserError as error:
            warn(str(error))


def _samples_of(spans: Sequence[Stretch], channel: int | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """Each span's place and samples. A recording is read once."""
    order = sorted(range(len(spans)), key=spans.__getitem__)
    for path, group in itertools.groupby(order, lambda place: spans[place][0]):
        places = list(group)
        yield from zip(
            places, excerpts(stream_audio(path, channel), [spans[place][1:] for place in places]), strict=True
        )


def _enrolled(samples: np.ndarray, number: int) -> _Voice:
    frames = _analysed(samples)
    speech = np.flatnonzero(_is_speech(frames.power))
    warped = [_analysed(samples, warp).take(speech[turn::2]) for turn, warp in enumerate(_WARPS)]
    noise = _noise(frames.power).mean(0)
    return _Voice(frames.take(speech), np.full(len(speech), number), _concatenated(warped), noise)


def _joined(clips: Sequence[_Voice]) -> _Voice:
    frames, numbers, warped, noises = zip(*clips, strict=True)
    return _Voice(_concatenated(frames), np.concatenate(numbers), _concatenated(warped), np.median(noises, 0))


def _concatenated(parts: Sequence[_Frames]) -> _Frames:
    return _Frames(*map(np.concatenate, zip(*parts, strict=True)))


def _analysed(samples: np.ndarray, warp: float = 1.0) -> _Frames:
    windows = sliding_window_view(np.pad(samples, _WINDOW // 2), _WINDOW)[::_HOP]
    tapered = (windows - windows.mean(1, keepdims=True)) * np.hanning(_WINDOW).astype(np.float32)
    spectra = np.abs(np.fft.rfft(tapered, _FFT)) ** 2
    power = spectra @ _mel_filters(warp)
    # Flattening the spectrum, and keeping only the band of the harmonics, stops a formant from passing for the pitch.
    correlation = np.fft.irfft(np.pad(spectra[:, 4:200] ** 0.67, ((0, 0), (4, 0))), _FFT)
    periods = correlation[:, _SHORTEST_PERIOD:_LONGEST_PERIOD] / (correlation[:, :1] + 1e-12)
    pitch = np.column_stack([np.log((periods.argmax(1) + _SHORTEST_PERIOD) / warp), periods.max(1)])
    return _Frames(power / (np.percentile(power.sum(1), 95) + 1e-12), pitch.astype(np.float32))


def _is_speech(power: np.ndarray) -> np.ndarray:
    """Frames within 28 dB of the loudest in the second around them, and clear of the noise."""
    energy = power.sum(1)
    loudest = sliding_window_view(np.pad(energy, 25, "edge"), 51).max(1)
    return (energy > loudest / 600) & (energy > np.clip(4 * np.percentile(energy, 5), 1e-5, 0.25))


def _noise(power: np.ndarray) -> np.ndarray:
    """The quietest frames."""
    return power[np.argsort(power.sum(1))[: max(3, len(power) // 15)]]


def _in_noise(frames: _Frames, own_noise: np.ndarray, noise: np.ndarray) -> tuple[_Frames, np.ndarray]:
    """The frames with as much of the noise as they lack, and which of them would still count as speech."""
    lacking = (1 - own_noise / (noise.mean(0) + 1e-12)).clip(0, 1)
    power = frames.power + np.resize(noise * lacking, frames.power.shape)
    energy = power.sum(1)
    return frames._replace(power=power), energy >= min(4 * noise.sum(1).mean(), np.percentile(energy, 40))


def _mixed(one: _Frames, other: _Frames) -> _Frames:
    places = np.arange(max(len(one.power), len(other.power)))
    one, other = one.take(places % len(one.power)), other.take(places % len(other.power))
    first, second = one.power.sum(1, keepdims=True), other.power.sum(1, keepdims=True)
    pitch = np.where(first > second, one.pitch, other.pitch)
    # The weaker voice makes the stronger less periodic.
    pitch[:, 1:] *= (np.maximum(first, second) / (first + second)) ** 0.67
    return _Frames(one.power + other.power, pitch)


def _edges(states: np.ndarray, steps: np.ndarray) -> list[int]:
    """Where the state changes, and the clear pauses between, since a stranger shares a state with the nearest voice."""
    edges = [0]
    for end in [*(np.flatnonzero(np.diff(states)) + 1).tolist(), len(states)]:
        for pause in (edges[-1] + np.flatnonzero(steps[edges[-1] : end] > _CLEAR_PAUSE_FRAMES)).tolist():
            if min(pause - edges[-1], end - pause) >= _JUDGED_FRAMES:
                edges.append(pause)
        edges.append(end)
    return edges


def _best_states(scores: np.ndarray, change_costs: np.ndarray) -> np.ndarray:
    """The Viterbi path, where any change of state before a frame has that frame's cost."""
    totals, origins, states = np.zeros(scores.shape[1]), np.zeros(scores.shape, int), np.arange(scores.shape[1])
    for frame, (row, cost) in enumerate(zip(scores, change_costs, strict=True)):
        changed = totals.max() - cost
        origins[frame] = np.where(totals >= changed, states, totals.argmax())
        totals = np.maximum(totals, changed) + row
    path = [int(totals.argmax())]
    for row in origins[:0:-1]:
        path.append(row[path[-1]])
    return np.array(path[::-1])


@cache
def _mel_filters(warp: float) -> np.ndarray:
    """Spaced more evenly than for recognition, since the high frequencies tell much about a speaker."""
    edges = 1400 * np.expm1(np.linspace(np.log1p(60 / 1400), np.log1p(7600 / 1400), _BANDS + 2))
    hertz = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE) * warp
    filters = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(_BANDS)]
    # A band that the warp moves past the highest frequency takes the nearest that there are.
    return np.column_stack([row if row.any() else hertz > 0.95 * hertz[-1] for row in filters]).astype(np.float32)


@cache
def _cosines() -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(_BANDS) + 0.5, np.arange(1, _CEPSTRA + 1)) / _BANDS).astype(np.float32)
