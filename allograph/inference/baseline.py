"""The untrained baseline: the published model at its best, held to the corpus's conventions as the trained one is."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import regex
from fontTools import unicodedata as scripts

from allograph.core.cache import Memo, code_digest
from allograph.corpus.clips import Clip, grouped
from allograph.decoding.output import Decoder
from allograph.inference.engine import Engine, over_clips
from allograph.models.config import DecoderChoice, DecoderName, ModelConfig
from allograph.models.decoders import published_settings, published_spelling
from allograph.models.devices.hardware import has_bf16
from allograph.models.devices.processes import Processes
from allograph.models.families import family_of
from allograph.models.interface import SpeechModel
from allograph.models.pretrained.finding import Pretrained
from allograph.models.saved import open_published
from allograph.models.whisper.decoder import BEAMS
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings

_HANZI_VARIANTS = ("t2s", "s2tw", "s2t", "s2hk")
# A corpus is in one variant if converting to it changes at most this share of its characters.
_STRAY_HANZI = 0.01
_HANZI_TO_JUDGE_BY = 50_000


@dataclass
class Baseline:
    pretrained: Pretrained
    config: ModelConfig
    """The configuration of the model that was trained from it."""
    training: Sequence[Clip]
    """The clips whose text shows the corpus's conventions."""
    settings: EvaluateSettings
    processes: Processes

    def can_write(self, clips: Sequence[Clip]) -> bool:
        family = family_of(self.pretrained.read_config(), self.pretrained.name)
        return all(
            family.can_write(self.pretrained, lang, [clip.native for clip in own])
            for lang, own in grouped(clips, lambda clip: clip.lang).items()
        )

    @cached_property
    def model(self) -> SpeechModel:
        model = open_published(self.pretrained, self.config.lang, TrainSettings(), self.processes.inference_device)
        model.use_padding(self.settings.padding)
        return model

    @cached_property
    def _precision(self) -> str:
        """That of the trained model, if it is bf16. Stock padding and beams make Whisper the slow part of a run."""
        is_fast = self.config.settings.get("precision") == "bf16" and has_bf16(self.processes.inference_device)
        return "bf16" if is_fast and self.pretrained.read_config().get("decoder_layers") else "fp32"

    @cached_property
    def _transcribing(self) -> SpeechModel:
        if self._precision == "fp32":
            return self.model
        from allograph.models.whisper.model import TunedWhisper

        # Another copy, since `model` may be saved.
        model = TunedWhisper.rounded(
            self.pretrained, self.config.lang, self._precision, self.processes.inference_device
        )
        model.use_padding(self.settings.padding)
        return model

    def choice(self, lang: str) -> DecoderChoice:
        return published_choice("untrained", [clip.native for clip in self.training if clip.lang == lang])

    def transcripts(self, clips: Sequence[Clip]) -> list[str]:
        """In the run's script. What the model wrote is cached, so no other script or seed pays for it again."""
        texts: dict[Clip, str] = {}
        for lang, own in grouped(clips, lambda clip: clip.lang).items():
            choice = self.choice(lang)
            spell = published_spelling(self.config, choice)
            texts |= {clip: spell(text, lang) for clip, text in zip(own, self._written(own, choice), strict=True)}
        return [texts[clip] for clip in clips]

    def _written(self, clips: Sequence[Clip], choice: DecoderChoice) -> list[str]:
        choice = replace(choice, beams=max(choice.beams, self.settings.beams))
        settings = published_settings(self.config, choice, self.settings)
        decoder: Decoder | None = None

        def work(group: list[Clip]) -> list[str]:
            nonlocal decoder
            decoder = decoder or self._transcribing.robust_decoder(settings, choice.forbidden)
            engine = Engine(self._transcribing, self.config.normalize_audio)
            return [one.text for one in engine.decode(decoder, group)]

        how = settings.model_dump(), choice.forbidden, self.config.lang, self.config.normalize_audio, self._precision
        memo = Memo("transcripts", self.pretrained.key, how, code_digest(__name__))
        return over_clips(work, clips, "Transcribing with the untrained model", self.processes, memo)


def published_choice(name: DecoderName, texts: Sequence[str]) -> DecoderChoice:
    """How a published decoder does best on a corpus with these normalised transcripts."""
    text = " ".join(texts)
    return DecoderChoice(name, beams=BEAMS, forbidden=never_written(text) if text else "", hanzi=_hanzi_variant(text))


def never_written(text: str) -> str:
    """A pattern for letters of other scripts than this text's, and for digits and symbols if it has none."""
    characters = set(text)
    used = "".join(rf"\p{{sc={code}}}" for code in sorted({*map(scripts.script, characters), "Zyyy"} - {"Zzzz"}))
    kinds = {unicodedata.category(character)[0] for character in characters}
    absent = "".join(rf"\p{{{kind}}}" for kind in "NS" if kind not in kinds)
    # These stand for spoken words, but count as punctuation, so normalising would drop the words.
    absent += "".join(sign for sign in "%‰&@§" if sign not in characters)
    return rf"[[\p{{L}}--[{used}]]{absent}]"


def _hanzi_variant(text: str) -> str:
    """Whisper mixes simplified and traditional characters. This names the OpenCC conversion to the text's own."""
    hanzi = "".join(regex.findall(r"\p{Han}+", text))[:_HANZI_TO_JUDGE_BY]
    if not hanzi or regex.search(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]", text):
        return ""
    from allograph.text.converters.chinese import opencc

    changed = {name: sum(map(str.__ne__, opencc(name).convert(hanzi), hanzi)) for name in _HANZI_VARIANTS}
    best = min(changed, key=changed.__getitem__)
    return best if changed[best] <= _STRAY_HANZI * len(hanzi) else ""
