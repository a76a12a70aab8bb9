"""Score the validation split during training."""

from collections.abc import Mapping
from dataclasses import dataclass

from allograph.audio.prepared import PreparedAudio
from allograph.core.roles import Role
from allograph.inference.inference import decode_clips
from allograph.models.devices.processes import Processes
from allograph.models.feature_cache import FeatureCache
from allograph.scoring.rates import count_errors
from allograph.settings.evaluate import EvaluateSettings
from allograph.text.references import Reference


@dataclass(frozen=True)
class Validation:
    scores: dict[str, float | None]
    """`loss` per label, `cer` and `wer`."""
    references: list[str]
    hypotheses: list[str]


def validation_texts(audio: PreparedAudio, references: Mapping[str, Reference], lang: str) -> dict[int, str]:
    """By place in the prepared audio. Only those in `lang` if there are any, so that no other picks its model."""
    valid = {index: references[audio.ids[index]] for index in audio.with_role(Role.SELECT)}
    own = {index: reference for index, reference in valid.items() if reference.lang in (None, lang)}
    for chosen in (own, valid):
        if any(reference.text for reference in chosen.values()):
            return {index: reference.text for index, reference in chosen.items()}
    return {}


class Validator:
    def __init__(
        self, features: FeatureCache, references: Mapping[str, Reference], processes: Processes, lang: str
    ) -> None:
        self.features, self.processes = features, processes
        self.texts = validation_texts(features.audio, references, lang)
        self.labels = {index: features.model.labels(text) for index, text in self.texts.items()}
        self.langs = {index: references[features.audio.ids[index]].lang for index in self.texts}
        # Early in training Whisper may ramble, and there is no need to wait for all 448 tokens of that.
        most_tokens = 2 * max(map(len, self.labels.values()), default=0) + 16
        self.decoder = features.model.plain_decoder(EvaluateSettings(max_tokens=most_tokens))

    def __bool__(self) -> bool:
        return bool(self.texts)

    def __call__(self) -> Validation:
        self.features.model.eval()
        found = decode_clips(self.features, self.langs, [self.decoder], self.processes, "Validating", self.labels)
        references, hypotheses = list(self.texts.values()), [found[index].texts[0] for index in self.texts]
        losses = {index: decoded.loss for index, decoded in found.items() if decoded.loss is not None}
        count = sum(len(self.labels[index]) for index in losses)
        scores = {"loss": sum(losses.values()) / count if count else None}
        scores |= {name: count_errors(references, hypotheses, name).rate for name in ("cer", "wer")}
        return Validation(scores, references, hypotheses)
