"""Make trained weights into a model that is ready to transcribe: its decoders, and its confidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter, itemgetter
from statistics import fmean

from allograph.core.console import say
from allograph.core.roles import Role
from allograph.corpus.clips import Clip, with_role
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.lm_building import BONUS, WEIGHT
from allograph.decoding.output import Decoder, Output
from allograph.inference.baseline import Baseline, published_choice
from allograph.inference.confidence import calibrate
from allograph.inference.engine import Engine
from allograph.models.config import DECODERS, DecoderChoice, DecoderName, ModelConfig
from allograph.models.decoders import WHISPER_SECONDS, build_decoder, final_decoder
from allograph.models.probe.model import Probe
from allograph.models.saved import SavedModel, as_untrained
from allograph.scoring.rates import count_errors
from allograph.text.spelling import UNCONVERTED
from allograph.training.phases import Training
from allograph.training.validation import sure_gain, validation_clips

# More clips would cost time and memory, and would seldom change the choice.
MOST_CLIPS = 100
# The language model's weight, and the bonus for each unit that offsets it. The first suits sentences, and the
# last single words. A finer grid only fits the noise of a small valid split.
LM_WEIGHTS = ((WEIGHT, BONUS), (0.6, 0.9), (0.3, 0.4))
# Clips that are shorter than this on average are taken for single words.
SENTENCE_SECONDS = 2.0
# CTC's weight beside the decoder, where the decoder alone is the better of the two, and where it is the worse. With
# each is a further bonus for each unit, since a decoder that is unsure of every token prefers too few of them.
BESIDE_BETTER = ((0.3, 0.0), (0.15, 0.0))
BESIDE_WORSE = ((0.3, 0.8), (0.4, 0.0))
# The search's weight beside a tuned decoder that rescores its texts.
BESIDE_TUNED = 0.7
# A decoder this many times worse than CTC has nothing to add to it.
HOPELESS = 8.0
# Scripts in which a text's beginning converts to the beginning of the converted text, as a search needs.
_SEARCHABLE = (*UNCONVERTED, "jamo")
# The untrained model doubles the folder's size, so it is used only where the trained one is clearly worse.
CLEARLY_WORSE = 1.1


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


@dataclass(frozen=True)
class Finished:
    saved: SavedModel
    cer: float | None
    """On valid, of what it will write."""

    @property
    def transcriber(self) -> SavedModel:
        """As `open_model` will give it."""
        saved = self.saved
        return as_untrained(saved.config, saved.untrained) if saved.untrained else saved


def finish(training: Training, start: SavedModel, search: BeamSearch | None, untrained: Baseline | None) -> Finished:
    """Every process chooses for itself, alike. `untrained` is a candidate too, where it is given."""
    model, config = start.model, start.config
    engine, own_lang = training.engine(model), training.lang
    valid = valid_sample(validation_clips(training.valid, own_lang))

    def choose(lang: str, clips: Sequence[Clip]) -> Chosen:
        taught = [clip for clip in with_role(training.clips, Role.TRAIN) if clip.lang == lang]
        return choose_decoder(engine, config, clips, taught, search, model.decoder_knows(lang) and bool(taught))

    chosen = choose(own_lang, valid)
    others = {}
    for lang in config.langs[1:]:
        others[lang] = choose(lang, valid_sample(clip for clip in training.valid if clip.lang == lang)).choice
    config = replace(config, decoder=chosen.choice, other_decoders=others)
    saved = replace(start, config=config, search=search, untrained=None, decoder=final_decoder(model, config, search))

    if untrained and not others and chosen.cer and untrained.can_write(valid):
        texts = untrained.transcripts(valid)
        cer = count_errors(chosen.references, texts).rate or 0.0
        choice = replace(chosen.choice, valid_cer={**chosen.choice.valid_cer, "untrained": round(cer, 4)})
        if chosen.cer > CLEARLY_WORSE * cer:
            reason = f"The trained model was clearly worse on {len(valid)} valid clips."
            saved = saved.configured(
                decoder=replace(untrained.choice(own_lang), valid_cer=choice.valid_cer, reason=reason)
            )
            saved.untrained = untrained.model
            transcriber = Finished(saved, cer).transcriber
            outputs = Engine.of(transcriber).outputs(clip.waveform() for clip in valid)
            calibration = calibrate(transcriber, outputs, texts, chosen.references)
            return Finished(saved.configured(calibration=calibration), cer)
        if cer < chosen.cer:
            reason = f"On {len(valid)} valid clips it was not clearly worse than the untrained model."
            choice = replace(choice, reason=reason)
        saved = saved.configured(decoder=choice)
    calibration = calibrate(saved, chosen.outputs, chosen.texts, chosen.references)
    return Finished(saved.configured(calibration=calibration), chosen.cer)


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
        lm_weight=WEIGHT,
        lm_bonus=BONUS,
    )
    if not any(references):
        return Chosen(base, [], [], [])

    def attempt(choice: DecoderChoice) -> Tried:
        decoder: Decoder = build_decoder(model, config, choice, search)
        texts = engine.in_batches(decoder, outputs, attrgetter("seconds"), f"Trying {DECODERS[choice.name]}")
        return Tried(choice, count_errors(references, texts).rate or 0.0, texts)

    def best(candidates: Iterable[Tried]) -> Tried:
        """The first is the usual one. Wrong words count too, since they are what people correct."""
        usual, *others = candidates
        gains = [(sure_gain(references, usual.texts, other.texts, ("cer", "wer")), other) for other in others]
        return max([(0.0, usual), *gains], key=itemgetter(0))[1]

    tried = [attempt(replace(base, name="greedy") if search else base)]
    if search:
        are_words = fmean(clip.seconds for clip in training or valid) < SENTENCE_SECONDS
        lm_weights = reversed(LM_WEIGHTS) if are_words else LM_WEIGHTS
        tried.append(lm := best(attempt(replace(base, lm_weight=own, lm_bonus=bonus)) for own, bonus in lm_weights))
        if isinstance(model, Probe) and model.decoder_updates:
            tried.append(attempt(replace(lm.choice, name="rescored", ctc_weight=BESIDE_TUNED)))
        if whisper_knows:
            published = published_choice("attention", [clip.native for clip in training])
            tried.append(attention := attempt(published))
            if config.script in _SEARCHABLE and attention.cer < HOPELESS * lm.cer:
                weights = BESIDE_BETTER if attention.cer < lm.cer else BESIDE_WORSE
                joint = replace(lm.choice, name="joint", forbidden=published.forbidden)
                choices = (replace(joint, ctc_weight=own, lm_bonus=joint.lm_bonus + more) for own, more in weights)
                # Before the decoder alone, so that it wins a tie: it cannot loop.
                tried.insert(-1, best(map(attempt, choices)))

    winner = min(tried, key=lambda one: one.cer)
    reason = f"It had the lowest CER on {len(valid)} valid clips." if len(tried) > 1 else "It is the model's own."
    if (usual := tried[-1]).choice.name == "rescored" and usual is not winner and best([usual, winner]) is usual:
        winner, reason = usual, f"No other was clearly better on {len(valid)} valid clips."
    scores: dict[DecoderName, float] = {one.choice.name: round(one.cer, 4) for one in tried}
    return Chosen(replace(winner.choice, valid_cer=scores, reason=reason), outputs, winner.texts, references)


def announce(choice: DecoderChoice) -> None:
    if len(choice.valid_cer) > 1:
        scores = "; ".join(f"{DECODERS[name]} {cer:.3f}" for name, cer in choice.valid_cer.items())
        say(f"The saved model will use {DECODERS[choice.name]}. Valid CER: {scores}.")
