"""What `allograph.load` returns."""

import os
from pathlib import Path
from typing import Any

from allograph.annotation.transcript import Segment, Sentence
from allograph.inference.aligner import align
from allograph.inference.arrays import blocks_of, is_several
from allograph.inference.transcriber import Transcriber
from allograph.models.devices.hardware import best_device
from allograph.models.saved import open_model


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
