"""Score the validation split during training, and tell a run that has learnt nothing from a hard language."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from allograph.corpus.clips import Clip
from allograph.inference.engine import Engine, over_clips
from allograph.models.devices.processes import Processes
from allograph.models.log import Validated
from allograph.scoring.clips import blank_output
from allograph.scoring.rates import clip_edits, count_errors
from allograph.settings.evaluate import EvaluateSettings
from allograph.text.measures import entropy_bits
from allograph.training.sampler import spread

# More would slow every validation, and seldom change which weights are kept. Evaluate scores them all.
MOST_CLIPS = 1000
# On a few dozen clips, a lower error rate is often luck. This many standard errors are taken off a gain.
MARGIN = 0.7
# Where hardly a clip differs, the clips understate that error. It is reckoned with one more, which differs by this.
UNSEEN_ERRORS = 3
# A model that ignores the audio can get the loss down to about the labels' entropy, and somewhat under it with CTC.
PLATEAU = 0.75
# Transcripts must fit their own references this much better than they fit other clips'.
CHANCE = 0.95
CLIPS_FOR_CHANCE = 5
# The loss is still falling if it fell at every validation and by the first share in all, or by the second of late.
STEADY_FALL, LATE_FALL = 0.02, 0.05


class Validation(NamedTuple):
    scores: Validated
    """The loss is per label."""
    references: list[str]
    hypotheses: list[str]


def validation_clips(valid: Sequence[Clip], lang: str) -> Sequence[Clip]:
    """Only those in `lang` if there are any, so that no other language picks its model."""
    for clips in ([clip for clip in valid if clip.lang == lang], valid):
        if any(clip.reference for clip in clips):
            return spread(clips, MOST_CLIPS)
    return []


def sure_gain(references: Sequence[str], usual: Sequence[str], other: Sequence[str], metrics: Sequence[str]) -> float:
    """How many errors `other` saves by these metrics, less what chance would. Above 0, it beats the usual choice."""
    saved = [
        sum(clip_edits(reference, before, name).errors - clip_edits(reference, after, name).errors for name in metrics)
        for reference, before, after in zip(references, usual, other, strict=True)
    ]
    return sum(saved) - MARGIN * math.hypot(*saved, UNSEEN_ERRORS)


class Validator:
    def __init__(self, engine: Engine, clips: Sequence[Clip], processes: Processes) -> None:
        self.engine, self.clips, self.processes = engine, clips, processes
        self.lengths = [len(engine.model.labels(clip.reference)) for clip in clips]
        # Early in training Whisper may ramble, and there is no need to wait for all 448 tokens of that.
        self.decoder = engine.model.plain_decoder(EvaluateSettings(max_tokens=2 * max(self.lengths, default=0) + 16))

    def __bool__(self) -> bool:
        return bool(self.clips)

    def __call__(self) -> Validation:
        self.engine.model.eval()
        decode = partial(self.engine.decode, self.decoder, with_loss=True)
        found = over_clips(decode, self.clips, "Validating", self.processes)
        references, hypotheses = [clip.reference for clip in self.clips], [decoded.text for decoded in found]
        losses = [(one.loss, length) for one, length in zip(found, self.lengths, strict=True) if one.loss is not None]
        count = sum(length for _, length in losses)
        cer, wer = (count_errors(references, hypotheses, name).rate for name in ("cer", "wer"))
        loss = sum(loss for loss, _ in losses) / count if count else None
        return Validation(Validated(loss=loss, cer=cer, wer=wer), references, hypotheses)


class Failure(NamedTuple):
    warning: str
    undertrained: bool
    """Whether it was still learning when it ended."""


def failure_to_learn(
    losses: Sequence[float], labels: Iterable[Sequence[int]], references: Sequence[str], hypotheses: Sequence[str]
) -> Failure | None:
    """`losses` are the training losses per label, one for each validation. The texts are the validation split's."""
    labels = list(labels)
    if not (cause := why_nothing_was_learnt(losses[-1], labels, references, hypotheses)):
        return None
    # A loss that is low already means that the training clips were learnt by heart, which more epochs cannot mend.
    if _is_falling(losses) and losses[-1] > PLATEAU / 2 * _guessing_loss(labels):
        return Failure(
            f"This run is undertrained: its transcripts are of no use yet, but the loss fell from {losses[0]:.2f} to "
            f"{losses[-1]:.2f} per label and was still falling. Raise train.epochs, or train.steps if that is set.",
            True,
        )
    advice = "Try another train.lr or seed, or more data, and check that the transcripts match the audio."
    if len(losses) < 2:
        advice = f"It was validated only once, so it may just need more train.epochs. {advice}"
    elif losses[-1] > PLATEAU * _guessing_loss(labels):
        cause += " The loss is on its plateau."
    return Failure(f"This run has learnt nothing. {cause} {advice}", False)


def _is_falling(losses: Sequence[float]) -> bool:
    steady = all(after < before for before, after in itertools.pairwise(losses))
    halfway = losses[(len(losses) - 1) // 2]
    return (steady and losses[-1] < (1 - STEADY_FALL) * losses[0]) or losses[-1] < (1 - LATE_FALL) * halfway


def _guessing_loss(labels: Iterable[Sequence[int]]) -> float:
    return entropy_bits(Counter(itertools.chain.from_iterable(labels)).values()) * math.log(2)


def why_nothing_was_learnt(
    train_loss: float, labels: Iterable[Sequence[int]], references: Sequence[str], hypotheses: Sequence[str]
) -> str | None:
    """`train_loss` is per label, at the end of training. The texts are those of the validation split."""
    rows = [{"reference": left, "hypothesis": right} for left, right in zip(references, hypotheses, strict=True)]
    if blank := blank_output(rows):
        return blank
    own = count_errors(references, hypotheses).rate
    entropy = _guessing_loss(labels)
    # After very few steps the mean loss still remembers the start, although the model may transcribe well by now.
    if train_loss > PLATEAU * entropy and (own is None or own > 0.6):
        return f"The loss is {train_loss:.2f} per label, where guessing gives about {entropy:.2f}."
    by_length = sorted(dict(zip(references, hypotheses, strict=True)).items(), key=lambda pair: len(pair[0]))
    if own is not None and len(by_length) >= CLIPS_FOR_CHANCE:
        texts, written = zip(*by_length, strict=True)
        # Neighbours in length swap transcripts.
        swapped = [written[min(index ^ 1, len(written) - 2 + index % 2)] for index in range(len(written))]
        chance = count_errors(texts, swapped).rate
        if chance and own > CHANCE * chance:
            return f"Validation CER is {own:.2f}, and {chance:.2f} with other clips' transcripts, which is chance."
    return None
