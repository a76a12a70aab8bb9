"""The decoder that a model's configuration names."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from allograph.core.errors import UserError
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import ByLanguage, Decoder, Respelt
from allograph.models.config import DecoderChoice, ModelConfig
from allograph.models.folder import TUNED_DECODER
from allograph.models.interface import SpeechModel
from allograph.models.probe.model import Probe
from allograph.models.whisper.decoder import WhisperWriter
from allograph.models.whisper.joint import JointDecoder
from allograph.models.whisper.rescoring import Rescorer
from allograph.settings.evaluate import EvaluateSettings

LANGUAGE_MODEL = "lm.json"
WHISPER_SECONDS = 30


def plain_decoder(model: SpeechModel, config: ModelConfig, settings: EvaluateSettings) -> Decoder:
    return _in_own_script(model.plain_decoder(settings), config)


def build_decoder(model: SpeechModel, config: ModelConfig, choice: DecoderChoice, search: BeamSearch | None) -> Decoder:
    name = choice.name
    if name == "untrained" or (name == "attention" and config.method in ("probe", "none")):
        return published_decoder(model, config, choice)
    if search is None or name == "greedy":
        return _in_own_script(model.robust_decoder(EvaluateSettings()), config)
    search = replace(search, weight=choice.lm_weight, bonus=choice.lm_bonus)
    if name == "lm" or not isinstance(model, Probe):
        return search
    if name == "rescored":
        if not model.decoder_updates:
            raise UserError(f"This model's {TUNED_DECODER} is missing. Copy the whole folder again.")
        return Rescorer(model.remainder, search, choice.ctc_weight)

    spelling = config.spelling()
    return JointDecoder(
        cache(lambda: _whisper_of(model, config)),
        search,
        spelling,
        config.vocabulary().segment,
        choice.ctc_weight,
        choice.forbidden,
    )


def final_decoder(model: SpeechModel, config: ModelConfig, search: BeamSearch | None) -> Decoder:
    """For each language, the one that training chose."""
    if config.decoder is None:
        return _in_own_script(model.robust_decoder(EvaluateSettings()), config)
    choices = {config.lang: config.decoder, **config.other_decoders}
    decoders = {lang: build_decoder(model, config, choice, search) for lang, choice in choices.items()}
    return ByLanguage(decoders) if len(decoders) > 1 else decoders[config.lang]


def published_decoder(model: SpeechModel, config: ModelConfig, choice: DecoderChoice) -> Decoder:
    """The decoder of a model that was not trained, or Whisper's own on a probe's features."""

    @cache
    def decoder() -> Decoder:
        published = _whisper_of(model, config) if isinstance(model, Probe) else model
        return published.robust_decoder(published_settings(config, choice, EvaluateSettings()), choice.forbidden)

    return Respelt(lambda outputs: decoder()(outputs), published_spelling(config, choice))


def _whisper_of(probe: Probe, config: ModelConfig) -> WhisperWriter:
    """The rest of the published model, free to write every sign of the training text."""
    whisper: WhisperWriter = probe.remainder()
    whisper.allow_signs(set("".join(config.units)))
    return whisper


def published_settings(config: ModelConfig, choice: DecoderChoice, asked: EvaluateSettings) -> EvaluateSettings:
    """With the choice's beams, and a repetition ban that is no stricter than the trained model's."""
    ban = config.no_repeat_ngram if asked.no_repeat_ngram is None else asked.no_repeat_ngram
    return asked.model_copy(update={"beams": choice.beams, "no_repeat_ngram": ban})


def published_spelling(config: ModelConfig, choice: DecoderChoice) -> Callable[[str, str | None], str]:
    spelling = config.spelling()
    return lambda text, lang: spelling(in_hanzi_variant(text, choice), lang)


def in_hanzi_variant(text: str, choice: DecoderChoice) -> str:
    if not choice.hanzi:
        return text
    from allograph.text.converters.chinese import opencc

    return opencc(choice.hanzi).convert(text)


def _in_own_script(decoder: Decoder, config: ModelConfig) -> Decoder:
    write = config.spelling().from_script(config.network_script)
    return Respelt(decoder, write) if write else decoder
