"""What a model wrote before training. Cached by audio, model and language, so no script or seed pays for it again."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from allograph.audio.augmentation import CLEAN
from allograph.audio.prepared import PreparedAudio
from allograph.core import cache
from allograph.core.errors import UserError
from allograph.core.storage import digest, read_json, write_json
from allograph.decoding.output import Decoder
from allograph.inference.inference import Decoded, decode_clips
from allograph.models.config import ModelConfig, Spelling
from allograph.models.decoders import WHISPER_SECONDS, published_decoder
from allograph.models.devices.processes import Processes
from allograph.models.families import family_of
from allograph.models.feature_cache import FeatureCache
from allograph.models.interface import SpeechModel
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.model import Probe
from allograph.models.saved import open_published
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings
from allograph.text.references import Reference


@dataclass
class Untrained:
    pretrained: Pretrained
    config: ModelConfig
    """Of the model that was trained from it."""
    settings: EvaluateSettings
    processes: Processes
    probe: Probe | None = None
    """A probe that holds the published decoder, whose cached features then spare a pass of the encoder."""

    def can_write(self, references: Sequence[Reference], lang: str) -> bool:
        family = family_of(self.pretrained.read_config(), self.pretrained.name)
        return family.can_write(self.pretrained, lang, [reference.native for reference in references])

    @cached_property
    def model(self) -> SpeechModel:
        if self.probe:
            self.probe.max_seconds = WHISPER_SECONDS
            return self.probe
        device = self.processes.inference_device
        model = open_published(self.pretrained, self.config.lang, TrainSettings(), device)
        model.use_padding(self.settings.padding)
        return model

    def transcripts(self, audio: PreparedAudio, clips: Mapping[int, Reference]) -> dict[int, str]:
        """In the run's script, by place in `audio`."""
        folder, own_lang = cache.entry("transcripts", self._key()), self.config.lang

        def path(index: int) -> Path:
            return folder / f"{digest(audio.digests[index], clips[index].lang or own_lang)}.json"

        def keep(index: int, decoded: Decoded) -> None:
            write_json(path(index), {"text": decoded.texts[0]})

        cached = {}
        for index in clips if self.processes.is_main else []:
            with contextlib.suppress(UserError):
                cached[index] = read_json(path(index))["text"]
        # Only the main process looks, so that all agree on what is missing.
        found = dict(self.processes.gather(list(cached.items())))
        if missing := {index: reference.lang for index, reference in clips.items() if index not in found}:
            features, what = FeatureCache(self.model, audio), "Transcribing with the untrained model"
            features.fill(self.processes.share([(index, CLEAN) for index in missing]))
            new = decode_clips(features, missing, [self._decoder()], self.processes, what, on_result=keep)
            found |= {index: decoded.texts[0] for index, decoded in new.items()}
        write = Spelling(self.config)
        return {index: write(text, clips[index].lang) for index, text in found.items()}

    def _decoding(self) -> EvaluateSettings:
        """With a guard against loops that is no stricter than the trained model's."""
        if self.settings.no_repeat_ngram is not None:
            return self.settings
        return self.settings.model_copy(update={"no_repeat_ngram": self.config.no_repeat_ngram})

    def _decoder(self) -> Decoder:
        return (
            published_decoder(self.probe, self._decoding())
            if self.probe
            else self.model.plain_decoder(self._decoding())
        )

    def _key(self) -> str:
        settings: dict[str, Any] = self._decoding().model_dump(exclude={"untrained"})
        decoding = {name: value for name, value in settings.items() if not name.startswith("lm_")}
        source = self.probe.inputs_key if self.probe else self.pretrained.key
        return digest(source, self.config.lang, decoding, cache.code_digest(__name__))
