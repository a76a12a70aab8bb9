"""What the splits have in common, counted on the clips that were kept."""

import bisect
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from allograph.core.wording import counted
from allograph.corpus.clips import Clip
from allograph.corpus.splitting.keys import sentence_key, speaker_key
from allograph.corpus.summary import Shared

# Neighbouring annotations often lap over each other by a hair.
LEAST_OVERLAP_SECONDS = 0.1


class Coverage:
    """The audio that some clips hold: their waveforms, and their stretches of each recording."""

    def __init__(self, clips: Iterable[Clip]) -> None:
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

    def includes(self, digest: str | None, recording: str | None, start: float | None, seconds: float) -> bool:
        first, last = (start or 0) + LEAST_OVERLAP_SECONDS, (start or 0) + seconds - LEAST_OVERLAP_SECONDS
        stretches = self._stretches.get(recording, [])
        before = bisect.bisect(stretches, (last, -math.inf))
        return digest in self._digests or (before > 0 and stretches[before - 1][1] > first)


def audit(splits: Mapping[str, Sequence[Clip]]) -> list[Shared]:
    """One entry for each pair of splits."""
    speakers = {name: {speaker_key(clip.speaker) for clip in clips} for name, clips in splits.items()}
    sentences = {name: {sentence_key(clip.text) for clip in clips} - {""} for name, clips in splits.items()}
    coverage = {name: Coverage(clips) for name, clips in splits.items()}
    pairs = []
    for a, b in itertools.combinations(splits, 2):
        shared = len(speakers[a] & speakers[b] - {None})
        leaked = {c.digest for c in splits[b] if coverage[a].includes(c.digest, c.recording, c.start, c.seconds)}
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
            origin = "was carved out" if split in carved else "is the corpus's own"
            notes.append(f"The {split} split {origin}{_separation(pair, transcribed)}")
            if pair["speakers"] is None and (both := _recordings(splits[first]) & _recordings(splits[split])):
                notes[-1] += f" Both have segments of {counted(len(both), 'recording')}."
        identical = len({clip.digest for clip in splits[first]} & {clip.digest for clip in splits[split]})
        if identical:
            notes.append(f"{first} and {split} share {counted(identical, 'identical recording')}: a leak.")
        if overlapping := pair["audio"] - identical:
            notes.append(f"The audio of {counted(overlapping, 'clip')} in {split} overlaps audio in {first}: a leak.")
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
