"""Digests of the audio that a model and its ancestors learnt from, to tell when it is scored on any of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from allograph.core.storage import read_json, write_json
from allograph.corpus.clips import Clip

TRAINED_ON = "trained-on.json"
# Neighbouring annotations often overlap by a breath, which gives nothing away.
LEAST_OVERLAP_SECONDS = 0.25


@dataclass
class TrainedOn:
    audio: set[str] = field(default_factory=set)
    """Digests of waveforms, as `PreparedAudio.digests` has them."""
    stretches: dict[str, set[tuple[float, float]]] = field(default_factory=dict)
    """Starts and ends by recording, which still match after a recording is cut differently."""

    def add(self, digest: str, clip: Clip | None) -> None:
        self.audio.add(digest)
        if clip and clip.recording:
            self.stretches.setdefault(clip.recording, set()).add(_stretch(clip))

    def update(self, other: "TrainedOn") -> None:
        self.audio |= other.audio
        for recording, stretches in other.stretches.items():
            self.stretches.setdefault(recording, set()).update(stretches)

    def covers(self, digest: str, clip: Clip | None) -> bool:
        if digest in self.audio:
            return True
        if not (clip and clip.recording):
            return False
        start, end = _stretch(clip)
        least = min(LEAST_OVERLAP_SECONDS, (end - start) / 2)
        known: Iterable[tuple[float, float]] = self.stretches.get(clip.recording, ())
        return any(min(end, last) - max(start, first) > least for first, last in known)

    def save(self, folder: Path) -> None:
        stretches = {recording: sorted(self.stretches[recording]) for recording in sorted(self.stretches)}
        write_json(folder / TRAINED_ON, {"audio": sorted(self.audio), "stretches": stretches}, version=1)

    @classmethod
    def load(cls, folder: Path) -> "TrainedOn":
        """Empty for a published model, and for one of format 1, which kept no record."""
        if not (folder / TRAINED_ON).is_file():
            return cls()
        stored = read_json(folder / TRAINED_ON, version=1)
        stretches = {name: {(start, end) for start, end in found} for name, found in stored["stretches"].items()}
        return cls(set(stored["audio"]), stretches)


def _stretch(clip: Clip) -> tuple[float, float]:
    start = clip.start or 0.0
    return round(start, 3), round(start + clip.seconds, 3)
