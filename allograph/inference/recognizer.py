"""What `allograph.load` returns, and the forms of audio that it takes."""

import numbers
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from allograph.annotation.transcript import Segment, Sentence
from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.core.errors import UserError
from allograph.inference.alignment import align
from allograph.inference.transcriber import Transcriber
from allograph.models.devices.hardware import best_device
from allograph.models.saved import open_model

_MOST_CHANNELS = 32


class Recognizer:
    """Audio is a path, an array with its `sampling_rate`, the two as a pair, or a `datasets` audio value.

    It may be of any length. Audio that cannot be read raises ValueError.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._transcriber = Transcriber(open_model(Path(folder), best_device()))

    def transcribe(self, audio_path: Any, sampling_rate: int | None = None, *, lang: str | None = None) -> Any:
        """The text of a recording, or a list of texts for a list of recordings."""
        several = is_several(audio_path)
        recordings = (blocks_of(audio, sampling_rate) for audio in (audio_path if several else [audio_path]))
        texts = [transcript.text for transcript in self._transcriber.streams(recordings, lang)]
        return texts if several else texts[0]

    def segments(self, audio: Any, sampling_rate: int | None = None, *, lang: str | None = None) -> list[Segment]:
        """A recording's sentence-sized parts, each with its words, their times and their confidence."""
        return list(next(self._transcriber.streams([blocks_of(audio, sampling_rate)], lang)).segments)

    def align(
        self, audio: Any, text: str, sampling_rate: int | None = None, *, lang: str | None = None
    ) -> list[Sentence]:
        """When each sentence and word of the text is spoken. What was not found has None for its times."""
        return align(self._transcriber.saved, blocks_of(audio, sampling_rate), text, lang).sentences()


def is_several(audio: object) -> bool:
    """A list of recordings, and not one recording's samples, or samples with their rate."""
    return isinstance(audio, list | tuple) and not any(isinstance(item, numbers.Number) for item in audio[:2])


def blocks_of(audio: Any, sampling_rate: int | None) -> Iterator[np.ndarray]:
    if isinstance(audio, str | os.PathLike):
        yield from stream_audio(Path(audio))
    elif hasattr(audio, "get_all_samples"):
        decoded = audio.get_all_samples()
        yield _prepared(decoded.data, decoded.sample_rate)
    elif isinstance(audio, Mapping):
        yield from _from_datasets(audio, sampling_rate)
    elif isinstance(audio, tuple | list) and len(audio) == 2 and sum(np.ndim(item) == 0 for item in audio) == 1:
        # soundfile and librosa give the samples first, and scipy gives the rate first.
        yield _prepared(*(audio if np.ndim(audio[0]) else audio[::-1]))
    else:
        yield _prepared(audio, sampling_rate)


def _from_datasets(value: Mapping[str, Any], sampling_rate: int | None) -> Iterator[np.ndarray]:
    if value.get("array") is not None:
        yield _prepared(value["array"], value.get("sampling_rate", sampling_rate))
    elif value.get("bytes"):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "audio"
            file.write_bytes(value["bytes"])
            yield from stream_audio(file)
    elif value.get("path"):
        yield from stream_audio(value["path"])
    else:
        raise UserError('This is not an audio value: it has no "array", "bytes" or "path". Try row["audio"].')


def _prepared(array: Any, rate: Any) -> np.ndarray:
    samples = np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2) or not samples.size:
        raise UserError(f"This {type(array).__name__} holds no samples. Give a path, an array or a datasets value.")
    if not isinstance(rate, numbers.Real) or not 1_000 <= float(rate) <= 768_000:
        raise UserError(
            f"An array needs its rate in Hz, which is {rate!r}. Call transcribe(array, sampling_rate=16000)."
        )
    if samples.ndim == 2 and min(samples.shape) > _MOST_CHANNELS:
        raise UserError(f"An array of shape {samples.shape} is not one recording. Give several as a list.")
    if samples.dtype.kind != "f":
        # A list of Python's own integers has no width, and is taken for 16-bit samples.
        bits = 16 if samples.itemsize == 8 else 8 * samples.itemsize
        samples = samples / 2 ** (bits - 1) - (samples.dtype.kind == "u")
    mono = (samples.mean(int(np.argmin(samples.shape))) if samples.ndim == 2 else samples).astype(np.float32)
    if not np.isfinite(mono).all():
        raise UserError("The array holds samples that are not numbers. Replace them, as numpy.nan_to_num does.")
    return mono if rate == SAMPLE_RATE else soxr.resample(mono, rate, SAMPLE_RATE)
