"""Make trained weights into a model that is ready to transcribe: its decoders, and its confidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from allograph.core.roles import Role
from allograph.corpus.clips import Clip
from allograph.decoding.beam_search import BeamSearch
from allograph.inference.baseline import Baseline
from allograph.inference.confidence import calibrate
from allograph.inference.engine import Engine
from allograph.models.decoders import final_decoder
from allograph.models.probe.model import Probe
from allograph.models.saved import SavedModel, as_untrained
from allograph.scoring.rates import count_errors
from allograph.training.choice import Chosen, choose_decoder, valid_sample
from allograph.training.fitting import Fitting
from allograph.training.validation import validation_texts

# The untrained model doubles the folder's size, so it is used only where the trained one is clearly worse.
CLEARLY_WORSE = 1.1


@dataclass(frozen=True)
class Finished:
    saved: SavedModel
    cer: float | None
    """On valid, of what it will write."""

    @property
    def transcriber(self) -> SavedModel:
        """As `open_model` will give it."""
        saved = self.saved
        return as_untrained(saved.config, saved.untrained) if saved.untrained else saved


def finish(fitting: Fitting, start: SavedModel, search: BeamSearch | None, untrained: Baseline | None) -> Finished:
    """Every process chooses for itself, alike. `untrained` is a candidate too, where it is given."""
    model, config = start.model, start.config
    engine, own_lang = fitting.engine(model), fitting.lang
    valid = valid_sample(fitting.clips[at] for at in validation_texts(fitting.audio, fitting.references, own_lang))

    def choose(lang: str, clips: Sequence[Clip]) -> Chosen:
        training = _of(fitting, Role.TRAIN, lang)
        knows = isinstance(model, Probe) and model.decoder_knows(lang)
        return choose_decoder(engine, config, clips, training, search, knows and bool(training))

    chosen = choose(own_lang, valid)
    others = {}
    for lang in config.langs[1:]:
        others[lang] = choose(lang, valid_sample(_of(fitting, Role.VALID, lang))).choice
    config = replace(config, decoder=chosen.choice, other_decoders=others)
    saved = replace(start, config=config, search=search, untrained=None, decoder=final_decoder(model, config, search))

    if untrained and not others and chosen.cer and untrained.can_write(valid):
        texts = untrained.transcripts(valid)
        cer = count_errors(chosen.references, texts).rate or 0.0
        choice = replace(chosen.choice, valid_cer={**chosen.choice.valid_cer, "untrained": round(cer, 4)})
        if chosen.cer > CLEARLY_WORSE * cer:
            reason = f"The trained model was clearly worse on {len(valid)} valid clips."
            saved = saved.configured(
                decoder=replace(untrained.choice(own_lang), valid_cer=choice.valid_cer, reason=reason)
            )
            saved.untrained = untrained.model
            transcriber = Finished(saved, cer).transcriber
            outputs = Engine.of(transcriber).outputs(clip.waveform() for clip in valid)
            calibration = calibrate(transcriber, outputs, texts, chosen.references)
            return Finished(saved.configured(calibration=calibration), cer)
        if cer < chosen.cer:
            reason = f"On {len(valid)} valid clips it was not clearly worse than the untrained model."
            choice = replace(choice, reason=reason)
        saved = saved.configured(decoder=choice)
    calibration = calibrate(saved, chosen.outputs, chosen.texts, chosen.references)
    return Finished(saved.configured(calibration=calibration), chosen.cer)


def _of(fitting: Fitting, role: Role, lang: str) -> list[Clip]:
    return [clip for clip in fitting.clips if clip.role == role and clip.lang == lang]
