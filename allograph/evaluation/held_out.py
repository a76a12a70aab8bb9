"""Decode the held-out clips: plainly, and as `allograph transcribe` does."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from allograph.annotation.transcript import Transcript
from allograph.audio.augmentation import CLEAN
from allograph.audio.files import read_audio
from allograph.audio.pauses import utterances
from allograph.audio.prepared import PreparedAudio
from allograph.core.console import progress
from allograph.corpus.clips import Clip
from allograph.evaluation.sharing import Memory
from allograph.inference.transcriber import UTTERANCES_AT_ONCE, Transcriber
from allograph.models.devices.processes import Processes
from allograph.models.feature_cache import FeatureCache
from allograph.models.saved import SavedModel


@dataclass
class HeldOutDecoding:
    """Clips are known by their place in `audio`. Every process gets every result."""

    clips: Mapping[int, Clip]
    audio: PreparedAudio
    corpus: Path
    processes: Processes
    plain: dict[int, str] = field(default_factory=dict)
    final: dict[int, Transcript] = field(default_factory=dict)

    def run(self, plain: SavedModel | None, final: SavedModel | None) -> None:
        """Where both models are given, they must have one network."""
        memory = Memory()
        if plain:
            FeatureCache(plain.model, self.audio).fill(self.processes.share([(index, CLEAN) for index in self.clips]))
            self.processes.wait()
            # Preprocess has prepared this audio already.
            plain = memory.model(replace(plain, config=replace(plain.config, normalize_audio=False)))
        final = final and memory.model(final)
        texts: list[tuple[int, str]] = []
        transcripts: list[tuple[int, Transcript]] = []
        for batch in progress(self.processes.share(batches_by_language(self.clips)), "Transcribing", unit="batch"):
            if plain:
                texts += zip(batch, self._plainly(batch, plain), strict=True)
            if final:
                transcripts += zip(batch, self._finally(batch, final), strict=True)
            memory.clear()
        self.plain.update(self.processes.gather(texts))
        self.final.update(self.processes.gather(transcripts))

    def _plainly(self, batch: Sequence[int], saved: SavedModel) -> list[str]:
        lang = language_for(saved, self.clips[batch[0]].lang)
        parts: dict[int, list[str]] = {index: [] for index in batch}
        pieces = (
            (index, piece)
            for index in batch
            for _, piece in utterances([self.audio.waveform(index)], saved.model.max_seconds)
        )
        while some := list(itertools.islice(pieces, UTTERANCES_AT_ONCE)):
            outputs = saved.outputs([piece for _, piece in some], lang, cache=True)
            for (index, _), text in zip(some, saved.decoder(outputs), strict=True):
                parts[index].append(text)
        return [" ".join(filter(None, parts[index])) for index in batch]

    def _finally(self, batch: Sequence[int], saved: SavedModel) -> Iterator[Transcript]:
        # From the corpus's own files, since a user of the model has no preprocess stage.
        waveforms = (read_audio(self.corpus / self.clips[index].path) for index in batch)
        return Transcriber(saved).waveforms(waveforms, language_for(saved, self.clips[batch[0]].lang), cache=True)


def batches_by_language(clips: Mapping[int, Clip]) -> list[list[int]]:
    """Each of one language and like lengths. They do not depend on the number of processes."""
    by_language: dict[str | None, list[int]] = {}
    for index in sorted(clips, key=lambda index: -clips[index].seconds):
        by_language.setdefault(clips[index].lang, []).append(index)
    size = UTTERANCES_AT_ONCE
    return [order[at : at + size] for order in by_language.values() for at in range(0, len(order), size)]


def language_for(saved: SavedModel, lang: str | None) -> str | None:
    """A model takes a language that it was not trained on for its own."""
    return lang if lang in saved.config.langs or saved.config.method == "none" else None
