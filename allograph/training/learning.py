"""Tell a run that has learnt nothing from a hard language."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from allograph.scoring.blank import blank_output
from allograph.scoring.rates import count_errors
from allograph.text.measures import entropy_bits

# A model that ignores the audio can get the loss down to about the labels' entropy, and somewhat under it with CTC.
PLATEAU = 0.75
# Transcripts must fit their own references this much better than they fit other clips'.
CHANCE = 0.95
CLIPS_FOR_CHANCE = 5


def why_nothing_was_learnt(
    train_loss: float, labels: Iterable[Sequence[int]], references: Sequence[str], hypotheses: Sequence[str]
) -> str | None:
    """`train_loss` is per label, at the end of training. The texts are those of the validation split."""
    rows = [{"reference": left, "hypothesis": right} for left, right in zip(references, hypotheses, strict=True)]
    if blank := blank_output(rows):
        return blank
    own = count_errors(references, hypotheses).rate
    entropy = entropy_bits(Counter(itertools.chain.from_iterable(labels)).values()) * math.log(2)
    # After very few steps the mean loss still remembers the start, although the model may transcribe well by now.
    if train_loss > PLATEAU * entropy and (own is None or own > 0.6):
        return f"The loss is on its plateau: {train_loss:.2f} per label, where guessing gives about {entropy:.2f}."
    by_length = sorted(dict(zip(references, hypotheses, strict=True)).items(), key=lambda pair: len(pair[0]))
    if own is not None and len(by_length) >= CLIPS_FOR_CHANCE:
        texts, written = zip(*by_length, strict=True)
        # Neighbours in length swap transcripts.
        swapped = [written[min(index ^ 1, len(written) - 2 + index % 2)] for index in range(len(written))]
        chance = count_errors(texts, swapped).rate
        if chance and own > CHANCE * chance:
            return f"Validation CER is {own:.2f}, and {chance:.2f} with other clips' transcripts, which is chance."
    return None
