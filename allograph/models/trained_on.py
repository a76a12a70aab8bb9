"""Digests of the audio that a model and its ancestors learnt from, so that it is never scored on any of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from allograph.audio.store import standardized, waveform_digest
from allograph.core.console import counted, warn
from allograph.core.errors import UserError
from allograph.core.storage import read_json, write_json
from allograph.corpus.clips import Clip

TRAINED_ON = "trained-on.json"
# Neighbouring annotations often overlap by a breath, which gives nothing away.
LEAST_OVERLAP_SECONDS = 0.25


@dataclass
class TrainedOn:
    digests: set[str] = field(default_factory=set)
    """As `Clip.digest` has them."""
    stretches: dict[str, set[tuple[float, float]]] = field(default_factory=dict)
    """Starts and ends by recording, which still match after a recording is cut differently."""
    float_digests: set[str] = field(default_factory=set)
    """Those of an ancestor whose record has format 1, which hashed the float samples that it was given."""

    def add(self, clip: Clip) -> None:
        self.digests.add(clip.digest)
        if clip.recording:
            self.stretches.setdefault(clip.recording, set()).add(_stretch(clip))

    def update(self, other: "TrainedOn") -> None:
        self.digests |= other.digests
        self.float_digests |= other.float_digests
        for recording, stretches in other.stretches.items():
            self.stretches.setdefault(recording, set()).update(stretches)

    def covers(self, clip: Clip) -> bool:
        start, end = _stretch(clip)
        least = min(LEAST_OVERLAP_SECONDS, (end - start) / 2)
        known: Iterable[tuple[float, float]] = self.stretches.get(clip.recording or "", ())
        if clip.digest in self.digests or any(min(end, last) - max(start, first) > least for first, last in known):
            return True
        if not self.float_digests:
            return False
        waveform = clip.waveform()
        return not self.float_digests.isdisjoint(map(waveform_digest, (waveform, standardized(waveform))))

    def unseen(self, clips: Sequence[Clip]) -> list[Clip]:
        """Those of these held-out clips that the model may be scored on."""
        unseen = [clip for clip in clips if not self.covers(clip)]
        left = Counter(clip.split for clip in unseen)
        for split, seen in (Counter(clip.split for clip in clips) - left).items():
            if not left[split]:
                raise UserError(
                    f"The model or an ancestor trained on every clip of {split}, so no score there would mean "
                    "anything. Give the corpus other clips for that split, or start from another model."
                )
            warn(f"Left out of {split}: {counted(seen, 'clip')} that the model or an ancestor trained on.")
        return unseen

    def save(self, folder: Path) -> None:
        stretches = {recording: sorted(self.stretches[recording]) for recording in sorted(self.stretches)}
        record = {"digests": sorted(self.digests), "stretches": stretches, "audio": sorted(self.float_digests)}
        write_json(folder / TRAINED_ON, record, version=2)

    @classmethod
    def load(cls, folder: Path) -> "TrainedOn":
        """Empty for a model that allograph did not train, and for one of format 1, which kept no record."""
        if not (folder / TRAINED_ON).is_file():
            return cls()
        stored = read_json(folder / TRAINED_ON, version=2)
        stretches = {name: {(start, end) for start, end in found} for name, found in stored["stretches"].items()}
        return cls(set(stored.get("digests", ())), stretches, set(stored["audio"]))


def _stretch(clip: Clip) -> tuple[float, float]:
    start = clip.start or 0.0
    return round(start, 3), round(start + clip.seconds, 3)
