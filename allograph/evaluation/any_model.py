"""Transcribe a corpus with a saved or a published model, as `allograph transcribe` would."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from allograph.annotation.transcript import Transcript
from allograph.audio.files import read_audio
from allograph.audio.prepared import standardized, waveform_digest
from allograph.core.cache import cache_root
from allograph.core.console import progress, warn
from allograph.corpus.clips import Clip
from allograph.evaluation.held_out import batches_by_language, language_for
from allograph.inference.transcriber import Transcriber
from allograph.models.config import CONFIG, ModelConfig, Spelling
from allograph.models.devices.hardware import best_device
from allograph.models.families import family_of
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.saved import SavedModel, open_model, open_published
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings


class Transcribed(NamedTuple):
    clip: Clip
    transcript: Transcript
    trained_on: bool


def transcribe_clips(name: str, lang: str, clips: Sequence[Clip], folder: Path) -> Iterator[Transcribed]:
    path = Path(name).expanduser()
    saved = open_model(path, best_device()) if (path / CONFIG).is_file() else _published(name, lang, clips)
    if unknown := sorted({clip.lang or lang for clip in clips if not language_for(saved, clip.lang or lang)}):
        warn(f"{name} was not trained on {', '.join(unknown)}, and takes that speech for {saved.config.lang}.")
    # A project's features are worth finding again, but no cache is started in any other folder.
    transcriber, cache = Transcriber(saved), cache_root().is_dir()
    for batch in progress(batches_by_language(dict(enumerate(clips))), f"Transcribing with {name}", unit="batch"):
        some = [clips[index] for index in batch]
        waveforms = [read_audio(folder / clip.path) for clip in some]
        transcripts = transcriber.waveforms(waveforms, language_for(saved, some[0].lang or lang), cache)
        for clip, waveform, transcript in zip(some, waveforms, transcripts, strict=True):
            # A parent may have had its audio prepared the other way.
            digests = map(waveform_digest, (waveform, standardized(waveform)))
            yield Transcribed(clip, transcript, any(saved.trained_on.covers(digest, clip) for digest in digests))


def _published(name: str, lang: str, clips: Sequence[Clip]) -> SavedModel:
    pretrained = find_pretrained(name, TrainSettings(), lang=lang)
    model = open_published(pretrained, lang, TrainSettings(), best_device())
    config = ModelConfig(lang, "native", "none", langs=(lang,), segmentation="speech")
    spelling = Spelling(config)
    texts = [spelling(clip.text, clip.lang) for clip in clips]
    if not family_of(pretrained.read_config(), pretrained.name).can_write(pretrained, lang, texts):
        warn(f'{name} lacks the language "{lang}" or many of its letters, so expect a poor score.')
    return SavedModel(config, model, model.plain_decoder(EvaluateSettings()))
