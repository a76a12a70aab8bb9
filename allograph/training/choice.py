"""Choose on the validation split how the saved model decodes."""

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from fontTools import unicodedata as scripts

from allograph.audio.files import SAMPLE_RATE
from allograph.core.console import progress, say
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import Decoder, Output
from allograph.inference.inference import CLIPS_AT_ONCE
from allograph.models.config import DECODERS, UNCONVERTED, DecoderChoice, DecoderName, ModelConfig
from allograph.models.decoders import WHISPER_SECONDS, build_decoder
from allograph.models.feature_cache import FeatureCache
from allograph.scoring.rates import count_errors
from allograph.text.references import Reference

T = TypeVar("T")
R = TypeVar("R")

# More clips would cost time and memory, and would seldom change the choice.
MOST_CLIPS = 100
# The first of each is the default, and wins ties.
LM_WEIGHTS = (0.6, 0.4, 0.8, 0.2)
LM_BONUSES = (0.75, 0.25, 1.25)
# CTC's weight beside the decoder, where the decoder alone is the better of the two, and where it is the worse.
CTC_WEIGHTS_BESIDE_BETTER = (0.3, 0.15)
CTC_WEIGHTS_BESIDE_WORSE = (0.4,)
# A decoder this many times worse than CTC has nothing to add to it.
HOPELESS = 8.0
# Scripts in which a text's beginning converts to the beginning of the converted text, as a search needs.
_SEARCHABLE = (*UNCONVERTED, "jamo")


@dataclass(frozen=True)
class Tried:
    choice: DecoderChoice
    cer: float
    texts: list[str]


@dataclass(frozen=True)
class Chosen:
    choice: DecoderChoice
    outputs: list[Output]
    texts: list[str]
    references: list[str]
    """These three are of the valid clips that it was chosen on."""

    @property
    def cer(self) -> float | None:
        return self.choice.valid_cer.get(self.choice.name)


def valid_sample(
    features: FeatureCache, references: Mapping[str, Reference], texts: Iterable[int]
) -> dict[int, Reference]:
    """Those of these clips that any decoder takes whole, thinned evenly to MOST_CLIPS."""
    audio = features.audio
    fitting = [index for index in texts if audio.samples[index] <= WHISPER_SECONDS * SAMPLE_RATE]
    count = min(len(fitting), MOST_CLIPS)
    chosen = (fitting[at * len(fitting) // count] for at in range(count))
    return {index: references[audio.ids[index]] for index in chosen}


def choose_decoder(
    features: FeatureCache,
    config: ModelConfig,
    valid: Mapping[int, Reference],
    training: Sequence[Reference],
    search: BeamSearch | None,
    whisper_knows: bool,
) -> Chosen:
    """`valid` and `training` are of one language, and `whisper_knows` says whether a probe's decoder can write it."""
    model, references = features.model, [reference.text for reference in valid.values()]
    outputs = _in_batches(lambda batch: _outputs(features, valid, batch), list(valid))
    base = DecoderChoice(
        name="lm" if search else "attention" if model.alphabet is None else "greedy",
        valid_cer={},
        reason="There was no validation text to choose on.",
        lm_weight=LM_WEIGHTS[0],
        lm_bonus=LM_BONUSES[0],
    )
    if not any(references):
        return Chosen(base, [], [], [])

    def attempt(choice: DecoderChoice) -> Tried:
        decoder: Decoder = build_decoder(model, config, choice, search)
        texts = _in_batches(decoder, outputs, f"Trying {DECODERS[choice.name]}")
        return Tried(choice, count_errors(references, texts).rate or 0.0, texts)

    def best(choices: Iterable[DecoderChoice]) -> Tried:
        return min(map(attempt, choices), key=lambda tried: tried.cer)

    tried = [attempt(replace(base, name="greedy") if search else base)]
    if search:
        grid = itertools.product(LM_WEIGHTS, LM_BONUSES)
        tried.append(lm := best(replace(base, lm_weight=weight, lm_bonus=bonus) for weight, bonus in grid))
        if whisper_knows:
            tried.append(attention := attempt(replace(lm.choice, name="attention")))
            if config.script in _SEARCHABLE and attention.cer < HOPELESS * lm.cer:
                weights = CTC_WEIGHTS_BESIDE_BETTER if attention.cer < lm.cer else CTC_WEIGHTS_BESIDE_WORSE
                joint = replace(lm.choice, name="joint", forbidden=never_written(training))
                # Before the decoder alone, so that it wins a tie: it cannot loop.
                tried.insert(-1, best(replace(joint, ctc_weight=weight) for weight in weights))

    winner = min(tried, key=lambda one: one.cer)
    scores: dict[DecoderName, float] = {one.choice.name: round(one.cer, 4) for one in tried}
    reason = f"It had the lowest CER on {len(valid)} valid clips." if len(tried) > 1 else "It is the model's own."
    return Chosen(replace(winner.choice, valid_cer=scores, reason=reason), outputs, winner.texts, references)


def announce(choice: DecoderChoice) -> None:
    if len(choice.valid_cer) > 1:
        scores = "; ".join(f"{DECODERS[name]} {cer:.3f}" for name, cer in choice.valid_cer.items())
        say(f"The saved model will use {DECODERS[choice.name]}. Valid CER: {scores}.")


def _outputs(features: FeatureCache, valid: Mapping[int, Reference], batch: Sequence[int]) -> list[Output]:
    return features.model.outputs([features.inputs(index) for index in batch], [valid[index].lang for index in batch])


def _in_batches(function: Callable[[Sequence[T]], list[R]], items: Sequence[T], what: str = "Validating") -> list[R]:
    size = CLIPS_AT_ONCE["cpu"]
    batches = [items[at : at + size] for at in range(0, len(items), size)]
    return [result for batch in progress(batches, what, unit="batch") for result in function(batch)]


def never_written(training: Sequence[Reference]) -> str:
    """A pattern for letters of other scripts than the corpus's, and for digits and symbols if it has none."""
    characters = set().union(*(reference.native for reference in training))
    used = "".join(rf"\p{{sc={code}}}" for code in sorted({*map(scripts.script, characters), "Zyyy"} - {"Zzzz"}))
    kinds = {unicodedata.category(character)[0] for character in characters}
    absent = "".join(rf"\p{{{kind}}}" for kind in "NS" if kind not in kinds)
    # These stand for spoken words, but count as punctuation, so normalising would drop the words.
    absent += "".join(sign for sign in "%‰&@§" if sign not in characters)
    return rf"[[\p{{L}}--[{used}]]{absent}]"
