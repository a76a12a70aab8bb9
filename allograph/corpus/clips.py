"""The clip, which is one record from download to the report, and the files that keep it between stages."""

import itertools
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np

from allograph.audio.files import SAMPLE_RATE, read_audio
from allograph.audio.store import as_float, as_pcm, pcm_digest, read_pcm
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.stages import Paths
from allograph.core.storage import read_jsonl, write_jsonl

MANIFEST = "manifest.jsonl"
REFERENCES = "references.jsonl"


@dataclass(slots=True)
class Clip:
    """A stretch of speech with its text. Clips may serve as keys."""

    id: str
    split: str
    """`train`, `valid`, `test`, `test_NAME` for a further named test set, or `unlabelled`."""
    text: str
    """The transcript as the corpus has it, without mark-up."""
    speaker: str | None = None
    seconds: float = 0.0
    path: str = field(default="", compare=False)
    """The shard that holds its samples, relative to `folder`."""
    offset: int | None = field(default=None, compare=False)
    """Where they start there, in bytes. None means that `path` is an audio file of its own, as in format 1."""
    source: str | None = None
    """The name of its source, where the card lists several."""
    lang: str = ""
    weight: float = 1.0
    """Its source's weight in training."""
    recording: str | None = None
    """A digest of the recording that it was cut from, the same wherever that is kept and whatever it is called."""
    start: float | None = None
    end: float | None = None
    """Its place in that recording, in seconds. None for both means all of it."""
    author: Literal["person", "aligner", "model"] = "person"
    """Who put this text with this audio. Only a person's text is ever a reference."""
    drafted_by: str | None = None
    """The model whose draft a person corrected to make this text."""
    digest: str = ""
    """A digest of its samples, the same in any lossless format."""

    native: str = ""
    """The normalised transcript, which convert adds."""
    reference: str = ""
    """`native` in the run's script: what train learns and evaluate scores against. It may be empty."""
    folder: Path = field(default=Path(), compare=False)
    """The folder of the manifest that it was read from."""

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def role(self) -> Role:
        return Role.of(self.split)

    @property
    def samples(self) -> int:
        return round(self.seconds * SAMPLE_RATE)

    def waveform(self) -> np.ndarray:
        """Its float32 samples at 16 kHz, at the level at which they were recorded."""
        if self.offset is None:
            return read_audio(self.folder / self.path)
        return as_float(read_pcm(self.folder / self.path, self.offset, self.samples, self.digest))


_DEFAULTS = {own.name: own.default for own in fields(Clip) if own.name not in ("native", "reference", "folder")}
_REPEATED = ("split", "speaker", "path", "source", "lang", "author", "drafted_by")


def open_clips(paths: Paths, lang: str = "") -> list[Clip]:
    """A run's clips with their texts in every form. No audio is opened. `lang` is the run's language."""
    clips = read_clips(paths.corpus, lang)
    for clip, row in itertools.zip_longest(clips, read_jsonl(paths.text / REFERENCES)):
        if not (clip and row and row["id"] == clip.id):
            raise UserError(f"{paths.text} was not made from the clips in {paths.corpus}. Run `dvc repro`.")
        clip.reference = row["text"]
        clip.native = clip.reference if row["native"] == clip.reference else row["native"]
    return with_digests(clips)


def with_digests(clips: list[Clip]) -> list[Clip]:
    """The first release kept none, so they are made from the audio."""
    for clip in clips:
        clip.digest = clip.digest or pcm_digest(as_pcm(clip.waveform()))
    return clips


def read_clips(folder: Path, lang: str = "") -> list[Clip]:
    """The clips as download left them, with no `native` or `reference` yet."""
    absolute = folder.absolute()
    return [_clip(row, absolute, lang) for row in read_jsonl(folder / MANIFEST)]


def write_clips(folder: Path, clips: Iterable[Clip]) -> None:
    write_jsonl(folder / MANIFEST, map(_manifest_row, clips))


def write_references(folder: Path, clips: Iterable[Clip]) -> None:
    rows = ({"id": c.id, "split": c.split, "text": c.reference, "native": c.native, "lang": c.lang} for c in clips)
    write_jsonl(folder / REFERENCES, rows)


def with_role(clips: Iterable[Clip], role: Role) -> list[Clip]:
    return [clip for clip in clips if clip.role == role]


def grouped(clips: Iterable[Clip], key: Callable[[Clip], str]) -> dict[str, list[Clip]]:
    groups: dict[str, list[Clip]] = {}
    for clip in clips:
        groups.setdefault(key(clip), []).append(clip)
    return groups


def _clip(row: dict[str, Any], folder: Path, lang: str) -> Clip:
    row["lang"] = row.get("lang") or lang
    for name in _REPEATED:
        if row.get(name):
            row[name] = sys.intern(row[name])
    return Clip(**row, folder=folder)


def _manifest_row(clip: Clip) -> dict[str, Any]:
    return {
        name: value
        for name, default in _DEFAULTS.items()
        if (value := getattr(clip, name)) != default or name == "speaker"
    }
