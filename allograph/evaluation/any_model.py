"""Transcribe a corpus with a saved or a published model, as `allograph transcribe` would."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from allograph.annotation.transcript import Transcript
from allograph.core.cache import cache_root
from allograph.core.console import warn
from allograph.corpus.clips import Clip
from allograph.decoding.output import Respelt
from allograph.inference.baseline import published_choice
from allograph.inference.engine import over_clips
from allograph.inference.transcriber import Transcriber
from allograph.models.config import CONFIG, ModelConfig
from allograph.models.decoders import final_decoder, in_hanzi_variant, published_settings
from allograph.models.devices.hardware import best_device
from allograph.models.families import family_of
from allograph.models.pretrained.coverage import whisper_code
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.saved import SavedModel, open_model, open_published, save_model
from allograph.models.trained_on import TrainedOn
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.params import Params
from allograph.settings.train import TrainSettings


def transcribe_clips(name: str, lang: str, clips: Sequence[Clip]) -> list[Transcript]:
    path = Path(name).expanduser()
    saved = open_model(path, best_device()) if (path / CONFIG).is_file() else _published(name, lang, clips)
    if unknown := sorted({clip.lang for clip in clips if not saved.language_for(clip.lang)}):
        warn(f"{name} was not trained on {', '.join(unknown)}, and takes that speech for {saved.config.lang}.")
    # A project's features are worth finding again, but no cache is started in any other folder.
    transcriber = Transcriber(saved, cache=cache_root().is_dir())
    return over_clips(transcriber.clips, clips, f"Transcribing with {name}")


def save_published(params: Params, folder: Path) -> bool:
    """Save the published model so that it drafts as it is, and return whether it can write the language at all."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    lang, name = params.lang, params.published_model()
    # This spares a download that could only end in a refusal.
    if name.startswith("openai/whisper-") and whisper_code(lang) not in LANGUAGES:
        return False
    pretrained = find_pretrained(name, params.train, lang=lang)
    family = family_of(pretrained.read_config(), pretrained.name)
    if not family.can_write(pretrained, lang, []):
        return False
    model = open_published(pretrained, lang, params.train, best_device())
    config = ModelConfig(
        lang, "native", "none", pretrained.name, langs=(lang,), text=params.text, segmentation="speech"
    )
    config = replace(config, decoder=None if model.alphabet else published_choice("attention", []))
    save_model(
        SavedModel(config, model, final_decoder(model, config, None), TrainedOn.load(pretrained.weights)), folder
    )
    return True


def _published(name: str, lang: str, clips: Sequence[Clip]) -> SavedModel:
    """At its best, as the untrained baseline is."""
    pretrained = find_pretrained(name, TrainSettings(), lang=lang)
    model = open_published(pretrained, lang, TrainSettings(), best_device())
    config = ModelConfig(lang, "native", "none", langs=(lang,), segmentation="speech")
    spelling = config.spelling()
    texts = [spelling(clip.text, clip.lang) for clip in clips]
    if not family_of(pretrained.read_config(), pretrained.name).can_write(pretrained, lang, texts):
        warn(f'{name} lacks the language "{lang}" or many of its letters, so expect a poor score.')
    choice = published_choice("untrained", texts)
    decoder = model.robust_decoder(published_settings(config, choice, EvaluateSettings()), choice.forbidden)
    return SavedModel(config, model, Respelt(decoder, lambda text, _: in_hanzi_variant(text, choice)))
