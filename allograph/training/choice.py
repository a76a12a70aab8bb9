"""Choose on the validation split how the saved model decodes."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from allograph.core.console import say
from allograph.corpus.clips import Clip
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import Decoder, Output
from allograph.inference.baseline import published_choice
from allograph.inference.engine import Engine
from allograph.models.config import DECODERS, UNCONVERTED, DecoderChoice, DecoderName, ModelConfig
from allograph.models.decoders import WHISPER_SECONDS, build_decoder
from allograph.scoring.rates import count_errors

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


def valid_sample(clips: Iterable[Clip]) -> list[Clip]:
    """Those of these clips that any decoder takes whole, thinned evenly to MOST_CLIPS."""
    fitting = [clip for clip in clips if clip.seconds <= WHISPER_SECONDS]
    count = min(len(fitting), MOST_CLIPS)
    return [fitting[at * len(fitting) // count] for at in range(count)]


def choose_decoder(
    engine: Engine,
    config: ModelConfig,
    valid: Sequence[Clip],
    training: Sequence[Clip],
    search: BeamSearch | None,
    whisper_knows: bool,
) -> Chosen:
    """`training` is of one language, and `whisper_knows` says whether a probe's decoder can write it."""
    model, references = engine.model, [clip.reference for clip in valid]
    outputs = [output for parts in engine.map_clips(lambda _, found: found, valid) for output in parts]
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
        texts = engine.in_batches(decoder, outputs, attrgetter("seconds"), f"Trying {DECODERS[choice.name]}")
        return Tried(choice, count_errors(references, texts).rate or 0.0, texts)

    def best(choices: Iterable[DecoderChoice]) -> Tried:
        return min(map(attempt, choices), key=lambda tried: tried.cer)

    tried = [attempt(replace(base, name="greedy") if search else base)]
    if search:
        grid = itertools.product(LM_WEIGHTS, LM_BONUSES)
        tried.append(lm := best(replace(base, lm_weight=weight, lm_bonus=bonus) for weight, bonus in grid))
        if whisper_knows:
            published = published_choice("attention", [clip.native for clip in training])
            tried.append(attention := attempt(published))
            if config.script in _SEARCHABLE and attention.cer < HOPELESS * lm.cer:
                weights = CTC_WEIGHTS_BESIDE_BETTER if attention.cer < lm.cer else CTC_WEIGHTS_BESIDE_WORSE
                joint = replace(lm.choice, name="joint", forbidden=published.forbidden)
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
