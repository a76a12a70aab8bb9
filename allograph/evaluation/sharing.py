"""Let the plain and the final transcripts of a clip share the network's pass, and a decoder that both use."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from allograph.audio.prepared import waveform_digest
from allograph.decoding.output import ByLanguage, Decoder, Output, Respelt
from allograph.models.saved import SavedModel


@dataclass
class Memory:
    """What one network and its decoders gave for the clips at hand."""

    outputs: dict[str, Output] = field(default_factory=dict)
    """By the digest of the audio that the network was given."""
    decoders: list["_RememberingDecoder"] = field(default_factory=list)

    def model(self, saved: SavedModel) -> SavedModel:
        parts = {part.name: getattr(saved, part.name) for part in fields(saved)}
        parts["decoder"] = self._decoder(saved.decoder)
        return _RememberingModel(**parts, memory=self)

    def clear(self) -> None:
        self.outputs.clear()
        for decoder in self.decoders:
            decoder.texts.clear()

    def _decoder(self, decoder: Decoder) -> Decoder:
        if isinstance(decoder, Respelt):
            return replace(decoder, decoder=self._decoder(decoder.decoder))
        if isinstance(decoder, ByLanguage):
            return ByLanguage({lang: self._decoder(inner) for lang, inner in decoder.decoders.items()})
        for known in self.decoders:
            if known.decoder == decoder:
                return known
        self.decoders.append(_RememberingDecoder(decoder))
        return self.decoders[-1]


@dataclass
class _RememberingModel(SavedModel):
    memory: Memory = field(kw_only=True)

    def outputs(self, waveforms: Sequence[np.ndarray], lang: str | None = None, cache: bool = False) -> list[Output]:
        known = self.memory.outputs
        digests = [waveform_digest(self.prepare(waveform)) for waveform in waveforms]
        if new := {
            digest: waveform for digest, waveform in zip(digests, waveforms, strict=True) if digest not in known
        }:
            known.update(zip(new, super().outputs(list(new.values()), lang, cache), strict=True))
        return [known[digest] for digest in digests]


@dataclass
class _RememberingDecoder:
    decoder: Decoder
    texts: dict[int, str] = field(default_factory=dict)
    """By an output's identity, which stays its own for as long as the memory holds it."""

    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        if new := {id(output): output for output in outputs if id(output) not in self.texts}:
            self.texts.update(zip(new, self.decoder(list(new.values())), strict=True))
        return [self.texts[id(output)] for output in outputs]
