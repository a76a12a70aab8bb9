"""A trained model with all that transcribing takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from allograph.audio.prepared import standardized
from allograph.core.errors import UserError
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import Decoder, Output
from allograph.models.devices.hardware import map_on_cores
from allograph.models.feature_cache import cached_inputs
from allograph.models.interface import SpeechModel
from allograph.models.saved.description import Description
from allograph.models.saved.spelling import Spelling
from allograph.models.saved.trained_on import TrainedOn


@dataclass
class SavedModel:
    description: Description
    model: SpeechModel
    decoder: Decoder
    trained_on: TrainedOn = field(default_factory=TrainedOn)
    search: BeamSearch | None = None
    """Its language model."""
    untrained: SpeechModel | None = None
    """At the end of training, the published model if that is to transcribe in place of `model`."""

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.description)

    def prepare(self, waveform: np.ndarray) -> np.ndarray:
        """As the preprocess stage did it."""
        return standardized(waveform) if self.description["normalize_audio"] else waveform

    def outputs(self, waveforms: Sequence[np.ndarray], lang: str | None = None, cache: bool = False) -> list[Output]:
        """For audio as it was decoded, each piece at most `model.max_seconds` long.

        With `cache`, features are read from the feature cache and added to it, which changes no result.
        """
        self.check_language(lang)
        compute = partial(cached_inputs, self.model) if cache else self.model.batch_inputs
        prepared = [self.prepare(waveform) for waveform in waveforms]
        # On a CPU each core takes a clip. Elsewhere they go together.
        batches = [[waveform] for waveform in prepared] if self.model.device.type == "cpu" else [prepared]
        inputs = [clip for batch in map_on_cores(compute, batches, self.model.device) for clip in batch]
        return self.model.outputs(inputs, [lang] * len(inputs))

    def check_language(self, lang: str | None) -> None:
        known = self.description["langs"]
        if lang is not None and lang not in known and self.description["method"] != "none":
            raise UserError(f'This model was not trained on "{lang}". Use one of: {", ".join(known)}.')
