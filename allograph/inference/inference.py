"""Decode many prepared clips, shared among the processes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from allograph.audio.files import SAMPLE_RATE
from allograph.audio.pauses import utterances
from allograph.core.console import progress
from allograph.decoding.output import Decoder
from allograph.models.devices.processes import Processes
from allograph.models.feature_cache import FeatureCache

CLIPS_AT_ONCE = {"cpu": 8}
CLIPS_AT_ONCE_ELSEWHERE = 16


class Decoded(NamedTuple):
    texts: list[str]
    """One for each decoder."""
    loss: float | None = None
    """Summed over the clip's labels, where they were given and fit."""


def decode_clips(
    features: FeatureCache,
    langs: Mapping[int, str | None],
    decoders: Sequence[Decoder],
    processes: Processes,
    what: str,
    labels: Mapping[int, Sequence[int]] | None = None,
    on_result: Callable[[int, Decoded], None] | None = None,
) -> dict[int, Decoded]:
    """`langs` has the clips to decode, by their place in the prepared audio.

    Every process gets every result, and batches do not depend on how many processes there are.
    """
    model, audio = features.model, features.audio
    order = sorted(langs, key=lambda index: -audio.samples[index])
    long = [index for index in order if audio.samples[index] > model.max_seconds * SAMPLE_RATE]
    size = CLIPS_AT_ONCE.get(model.device.type, CLIPS_AT_ONCE_ELSEWHERE)
    batches = [[index] for index in long] + [order[at : at + size] for at in range(len(long), len(order), size)]

    results: list[tuple[int, Decoded]] = []
    for batch in progress(processes.share(batches), what, unit="batch"):
        if batch[0] in long:
            found = [_in_pieces(features, batch[0], langs[batch[0]], decoders)]
        else:
            outputs = model.outputs([features.inputs(index) for index in batch], [langs[index] for index in batch])
            losses = model.losses(outputs, [labels[index] for index in batch]) if labels else [None] * len(batch)
            by_decoder = [decode(outputs) for decode in decoders]
            found = [Decoded([texts[row] for texts in by_decoder], loss) for row, loss in enumerate(losses)]
        for index, decoded in zip(batch, found, strict=True):
            results.append((index, decoded))
            if on_result:
                on_result(index, decoded)
    return dict(sorted(processes.gather(results)))


def _in_pieces(features: FeatureCache, index: int, lang: str | None, decoders: Sequence[Decoder]) -> Decoded:
    model = features.model
    parts: list[list[str]] = [[] for _ in decoders]
    for _, piece in utterances([features.audio.waveform(index)], model.max_seconds):
        outputs = model.outputs([model.inputs(piece)], [lang])
        for texts, decode in zip(parts, decoders, strict=True):
            texts += decode(outputs)
    return Decoded([" ".join(filter(None, texts)) for texts in parts])
