"""Score the validation split during training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from allograph.audio.prepared import PreparedAudio
from allograph.core.roles import Role
from allograph.corpus.clips import Clip
from allograph.inference.engine import Engine, over_clips
from allograph.models.devices.processes import Processes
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
    def __init__(self, engine: Engine, clips: Sequence[Clip], processes: Processes) -> None:
        self.engine, self.clips, self.processes = engine, clips, processes
        self.lengths = [len(engine.model.labels(clip.reference)) for clip in clips]
        # Early in training Whisper may ramble, and there is no need to wait for all 448 tokens of that.
        self.decoder = engine.model.plain_decoder(EvaluateSettings(max_tokens=2 * max(self.lengths, default=0) + 16))

    def __bool__(self) -> bool:
        return bool(self.clips)

    def __call__(self) -> Validation:
        self.engine.model.eval()
        decode = partial(self.engine.decode, self.decoder, with_loss=True)
        found = over_clips(decode, self.clips, "Validating", self.processes)
        references, hypotheses = [clip.reference for clip in self.clips], [decoded.text for decoded in found]
        losses = [(one.loss, length) for one, length in zip(found, self.lengths, strict=True) if one.loss is not None]
        count = sum(length for _, length in losses)
        scores = {"loss": sum(loss for loss, _ in losses) / count if count else None}
        scores |= {name: count_errors(references, hypotheses, name).rate for name in ("cer", "wer")}
        return Validation(scores, references, hypotheses)
