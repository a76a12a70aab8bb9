"""The decoder that a model's configuration names."""

from dataclasses import replace

from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import ByLanguage, Decoder, Respelt
from allograph.models.config import DecoderChoice, ModelConfig, Spelling
from allograph.models.interface import SpeechModel
from allograph.models.probe.model import Probe
from allograph.settings.evaluate import EvaluateSettings

LANGUAGE_MODEL = "lm.json"
WHISPER_SECONDS = 30


def plain_decoder(model: SpeechModel, config: ModelConfig, settings: EvaluateSettings) -> Decoder:
    decoder = model.plain_decoder(settings)
    write = Spelling(config).from_script(config.network_script)
    return Respelt(decoder, write) if write else decoder


def build_decoder(model: SpeechModel, config: ModelConfig, choice: DecoderChoice, search: BeamSearch | None) -> Decoder:
    name = choice.name
    if search is None or name == "greedy":
        return plain_decoder(model, config, EvaluateSettings())
    search = replace(search, weight=choice.lm_weight, bonus=choice.lm_bonus)
    if name == "lm" or not isinstance(model, Probe):
        return search

    spelling = Spelling(config)
    if name == "attention":
        settings = EvaluateSettings(no_repeat_ngram=config.no_repeat_ngram)
        return Respelt(published_decoder(model, settings), spelling)
    # This loads transformers, which takes seconds.
    from allograph.models.whisper.joint import JointDecoder

    return JointDecoder(
        lambda: model.remainder().whisper, search, spelling, spelling.segment, choice.ctc_weight, choice.forbidden
    )


def final_decoder(model: SpeechModel, config: ModelConfig, search: BeamSearch | None) -> Decoder:
    """For each language, the one that training chose."""
    if config.decoder is None:
        return plain_decoder(model, config, EvaluateSettings())
    choices = {config.lang: config.decoder, **config.other_decoders}
    decoders = {lang: build_decoder(model, config, choice, search) for lang, choice in choices.items()}
    return ByLanguage(decoders) if len(decoders) > 1 else decoders[config.lang]


def published_decoder(probe: Probe, settings: EvaluateSettings) -> Decoder:
    """Whisper's own, on a probe's features."""
    return lambda outputs: probe.remainder().whisper.plain_decoder(settings)(outputs)
