"""Make trained weights into a model that is ready to transcribe: its decoders, and its confidence."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from allograph.core.roles import Role
from allograph.decoding.beam_search import BeamSearch
from allograph.inference.calibration import calibrate
from allograph.inference.untrained import Untrained
from allograph.models.config import DecoderChoice
from allograph.models.decoders import final_decoder
from allograph.models.probe.model import Probe
from allograph.models.saved import SavedModel, as_untrained
from allograph.scoring.rates import count_errors
from allograph.text.references import Reference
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


def finish(fitting: Fitting, start: SavedModel, search: BeamSearch | None, untrained: Untrained | None) -> Finished:
    """Every process chooses for itself, alike. `untrained` is a candidate too, where it is given."""
    model, config = start.model, start.config
    features, own_lang = fitting.features(model), fitting.lang
    valid = valid_sample(features, fitting.references, validation_texts(fitting.audio, fitting.references, own_lang))

    def choose(lang: str, clips: Mapping[int, Reference]) -> Chosen:
        training = [reference for _, reference in _of(fitting, Role.FIT, lang)]
        knows = isinstance(model, Probe) and model.decoder_knows(lang)
        return choose_decoder(features, config, clips, training, search, knows and bool(training))

    chosen = choose(own_lang, valid)
    others = {}
    for lang in config.langs[1:]:
        clips = valid_sample(features, fitting.references, [index for index, _ in _of(fitting, Role.SELECT, lang)])
        others[lang] = choose(lang, clips).choice
    config = replace(config, decoder=chosen.choice, other_decoders=others)
    saved = replace(start, config=config, search=search, untrained=None, decoder=final_decoder(model, config, search))

    if untrained and not others and chosen.cer and untrained.can_write(list(valid.values()), own_lang):
        found = untrained.transcripts(fitting.audio, valid)
        texts = [found[index] for index in valid]
        cer = count_errors(chosen.references, texts).rate or 0.0
        choice = replace(chosen.choice, valid_cer={**chosen.choice.valid_cer, "untrained": round(cer, 4)})
        if chosen.cer > CLEARLY_WORSE * cer:
            reason = f"The trained model was clearly worse on {len(valid)} valid clips."
            saved = saved.configured(decoder=DecoderChoice("untrained", choice.valid_cer, reason))
            saved.untrained = untrained.model
            transcriber = Finished(saved, cer).transcriber
            outputs = transcriber.outputs([fitting.audio.waveform(index) for index in valid])
            calibration = calibrate(transcriber, outputs, texts, chosen.references)
            return Finished(saved.configured(calibration=calibration), cer)
        if cer < chosen.cer:
            reason = f"On {len(valid)} valid clips it was not clearly worse than the untrained model."
            choice = replace(choice, reason=reason)
        saved = saved.configured(decoder=choice)
    calibration = calibrate(saved, chosen.outputs, chosen.texts, chosen.references)
    return Finished(saved.configured(calibration=calibration), chosen.cer)


def _of(fitting: Fitting, role: Role, lang: str) -> list[tuple[int, Reference]]:
    found = ((index, fitting.references[fitting.audio.ids[index]]) for index in fitting.audio.with_role(role))
    return [(index, reference) for index, reference in found if (reference.lang or fitting.lang) == lang]
