"""Keep the audio of valid and test out of training, and count what else the splits have in common."""

import bisect
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from allograph.audio.matching import KnownAudio
from allograph.core.console import counted, progress
from allograph.core.parallel import map_in_threads
from allograph.corpus.clips import Clip
from allograph.corpus.extraction import Audio, Extractor
from allograph.corpus.rows import Row
from allograph.corpus.splitting.keys import sentence_key, speaker_key
from allograph.corpus.summary import Shared

HELD_OUT_AUDIO = "audio is in valid or test"
HELD_OUT_SENTENCE = "sentence is in valid or test"
# Neighbouring annotations often lap over each other by a hair.
LEAST_OVERLAP_SECONDS = 0.1

# A shorter sentence, such as "Yes.", is in a longer clip by chance.
_LONG_SENTENCE = 20


class _Stretch(NamedTuple):
    digest: str
    recording: str | None
    start: float | None
    seconds: float


class _Coverage:
    """The audio that some clips hold: their waveforms, and their stretches of each recording."""

    def __init__(self, clips: Iterable[Clip | _Stretch]) -> None:
        self._digests = set()
        self._stretches: dict[str | None, list[tuple[float, float]]] = {}
        for clip in sorted(clips, key=lambda clip: clip.start or 0):
            self._digests.add(clip.digest)
            start, end = clip.start or 0, (clip.start or 0) + clip.seconds
            stretches = self._stretches.setdefault(clip.recording, [])
            if stretches and start <= stretches[-1][1]:
                stretches[-1] = stretches[-1][0], max(stretches[-1][1], end)
            else:
                stretches.append((start, end))

    def includes(self, clip: Clip | _Stretch) -> bool:
        start = clip.start or 0
        stretches = self._stretches.get(clip.recording, [])
        before = bisect.bisect(stretches, (start + clip.seconds - LEAST_OVERLAP_SECONDS, -math.inf))
        return clip.digest in self._digests or (before > 0 and stretches[before - 1][1] > start + LEAST_OVERLAP_SECONDS)


class HeldOut:
    """Held-out clips. Its methods take what repeats them out of other clips, and give each dropped row its reason."""

    def __init__(self, audio: Mapping[Row, Audio], extractor: Extractor) -> None:
        self._audio, self._extractor = audio, extractor
        self._coverage = _Coverage(itertools.starmap(_stretch, audio.items()))
        self._by_sentence: dict[str, list[Row]] = {}
        for row in audio:
            self._by_sentence.setdefault(sentence_key(row.text), []).append(row)
        self._by_sentence.pop("", None)

    def drop_copies(self, kept: dict[Row, Audio], split: str) -> None:
        """For a split's clips that a person cut. Only those with a held-out sentence are searched for lossy copies."""
        suspects = {}
        for row, audio in list(kept.items()):
            if row.split == split:
                if self._coverage.includes(_stretch(row, audio)):
                    _drop_for_audio(row, kept)
                elif (sentence := sentence_key(row.text)) in self._by_sentence:
                    suspects[row] = sentence
        if suspects:
            originals = [row for sentence in dict.fromkeys(suspects.values()) for row in self._by_sentence[sentence]]
            self._extractor.fetch_samples([*originals, *suspects])
            heard = self._search(self._known(originals), {row: kept[row] for row in suspects})
            for row in itertools.compress(suspects, heard):
                _drop_for_audio(row, kept)

    def drop_repeats(self, kept: dict[Row, Audio]) -> None:
        """For what a machine cut, where a held-out clip may lie anywhere, and reach from one segment into the next."""
        heard: dict[str, list[tuple[float, float]]] = {}
        for (row, audio), spans in zip(kept.items(), self._search(self._all_known, kept), strict=True):
            offset = row.start or 0
            heard.setdefault(audio.recording, []).extend((offset + start, offset + end) for start, end in spans)
        bounds = {recording: np.array(spans).reshape(-1, 2).T for recording, spans in heard.items()}
        for row, audio in list(kept.items()):
            start, (starts, ends) = row.start or 0, bounds[audio.recording]
            overlaps = np.minimum(ends, start + audio.seconds) - np.maximum(starts, start)
            if self._coverage.includes(_stretch(row, audio)) or (overlaps > LEAST_OVERLAP_SECONDS).any():
                _drop_for_audio(row, kept)
            elif self._repeats_a_sentence(sentence_key(row.text)):
                del kept[row.drop(HELD_OUT_SENTENCE, f"the text at {start:.1f} s repeats a sentence of valid or test.")]

    @cached_property
    def _all_known(self) -> KnownAudio:
        return self._known(self._audio)

    @cached_property
    def _by_opening(self) -> dict[str, list[str]]:
        by_opening: dict[str, list[str]] = {}
        for sentence in self._by_sentence:
            by_opening.setdefault(sentence[:_LONG_SENTENCE], []).append(sentence)
        return by_opening

    def _known(self, rows: Iterable[Row]) -> KnownAudio:
        return KnownAudio(self._extractor.waveform(self._audio[row]) for row in rows)

    def _search(self, known: KnownAudio, clips: Mapping[Row, Audio]) -> list[list[tuple[float, float]]]:
        found = map_in_threads(lambda audio: known.find(self._extractor.waveform(audio)), clips.values())
        return list(progress(found, "Looking for held-out audio", len(clips)))

    def _repeats_a_sentence(self, text: str) -> bool:
        openings = ((start, text[start : start + _LONG_SENTENCE]) for start in range(len(text) - _LONG_SENTENCE + 1))
        return text in self._by_sentence or any(
            text.startswith(sentence, start)
            for start, opening in openings
            for sentence in self._by_opening.get(opening, ())
        )


def _stretch(row: Row, audio: Audio) -> _Stretch:
    return _Stretch(audio.digest, audio.recording, row.start, audio.seconds)


def _drop_for_audio(row: Row, kept: dict[Row, Audio]) -> None:
    start, seconds = row.start or 0, kept.pop(row).seconds
    row.drop(HELD_OUT_AUDIO, f"valid or test has all or part of the audio at {start:.1f} to {start + seconds:.1f} s.")


def audit(splits: Mapping[str, Sequence[Clip]]) -> list[Shared]:
    """One entry for each pair of splits."""
    speakers = {name: {speaker_key(clip.speaker) for clip in clips} for name, clips in splits.items()}
    sentences = {name: {sentence_key(clip.text) for clip in clips} - {""} for name, clips in splits.items()}
    # Train has lost its copies of the others' audio already, so only test sets can share any.
    coverage = {name: _Coverage(clips if name != "train" else ()) for name, clips in splits.items()}
    pairs = []
    for a, b in itertools.combinations(splits, 2):
        shared = len(speakers[a] & speakers[b] - {None})
        leaked = {clip.digest for clip in splits[b] if coverage[a].includes(clip)}
        pairs.append(
            Shared(
                splits=[a, b],
                speakers=None if not shared and None in speakers[a] | speakers[b] else shared,
                sentences=len(sentences[a] & sentences[b]),
                audio=len(leaked),
            )
        )
    return pairs


def audit_notes(
    pairs: Sequence[Shared], splits: Mapping[str, Sequence[Clip]], carved: Collection[str], transcribed: bool
) -> list[str]:
    """Say which separations from the training split held."""
    notes = []
    for pair in pairs:
        first, split = pair["splits"]
        if first == "train":
            origin = "was held out" if split in carved else "is the corpus's own"
            notes.append(f"The {split} split {origin}{_separation(pair, transcribed)}")
            if pair["speakers"] is None and (both := _recordings(splits[first]) & _recordings(splits[split])):
                notes[-1] += f" Both have segments of {counted(len(both), 'recording')}."
        if pair["audio"]:
            notes.append(f"{split} has the audio of {counted(pair['audio'], 'clip')} in common with {first}.")
    return notes


def unlabelled_notes(unlabelled: Sequence[Clip], splits: Mapping[str, Sequence[Clip]]) -> list[str]:
    """Held-out audio has been taken out of it, but the same voices and sessions may remain."""
    speakers = {speaker_key(clip.speaker) for clip in unlabelled} - {None}
    recordings = {clip.recording for clip in unlabelled}
    notes = []
    for split, clips in splits.items():
        shared = {
            "speaker": speakers & {speaker_key(clip.speaker) for clip in clips} if speakers else (),
            "recording": recordings & _recordings(clips),
        }
        if split != "train" and any(shared.values()):
            shares = " and ".join(counted(len(members), noun) for noun, members in shared.items() if members)
            notes.append(f"The unlabelled audio shares {shares} with {split}, but none of its clips.")
    return notes


def _separation(pair: Shared, transcribed: bool) -> str:
    found = {"speaker": pair["speakers"], "sentence": pair["sentences"] if transcribed else None}
    shares = [counted(number, noun) if number else f"no {noun}" for noun, number in found.items() if number is not None]
    text = f", and shares {' and '.join(shares)} with train." if shares else "."
    if pair["speakers"] is None:
        text += " Not every clip names its speaker, so speakers may be shared."
    if unseen := [f"{noun}s" for noun, number in found.items() if number]:
        text += f" Its scores may be better than on new {' and '.join(unseen)}."
    return text


def _recordings(clips: Sequence[Clip]) -> set[str | None]:
    return {clip.recording for clip in clips if clip.start is not None or clip.end is not None}
