"""Which words of a text are in a recording, and at which frames."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from allograph.audio.pauses import FRAME_SECONDS, runs
from allograph.decoding.long_alignment import ANY, GAP, Placed, align_words
from allograph.inference.listening import Listened
from allograph.inference.typed_text import Typed

# A long pause, by the lack of sound and by the lack of anything that the model emits.
_QUIET_SECONDS, _WORDLESS_SECONDS = 0.4, 0.8
# A model is weak on this recording if the words that it finds cost this much for each unit.
_WEAK, _LENIENT_SKIP = 0.28, 0.6
# Words that were found in a row are believed if they have this many units, or if most of the words near them were too.
_SURE_RUN, _SURE_SENTENCE, _COMPANY = 30, 15, 6


def placed_words(listened: Listened, columns: Mapping[str, int], typed: Sequence[Typed]) -> dict[int, Placed]:
    """By each word's place in the text."""
    spoken = [index for index, word in enumerate(typed) if word.units]
    if not spoken:
        return {}
    sentence_of = np.cumsum([word.opens_sentence for word in typed])
    opens = np.diff(sentence_of[spoken], prepend=0) > 0
    labels = [[columns.get(near or "", ANY) for _, near in typed[index].units] for index in spoken]
    found = _searched(listened, labels, opens.tolist())
    known = [len(word) - word.count(ANY) for word in labels]
    kept = _believable(np.array([place is not None for place in found]), known, list(map(len, labels)), opens)
    return {index: place for index, place, keep in zip(spoken, found, kept, strict=True) if place and keep}


def _searched(listened: Listened, labels: list[list[int]], opens: list[bool]) -> list[Placed | None]:
    """A weak model skips words that were spoken, so it tries again with less doubt.

    Any text can be made to fit that way. The result stands only if the words fit far better than in reverse order.
    """
    paused = _paused(listened)
    strict = align_words(listened.scores, labels, opens, paused).words
    costs = [place.cost / len(place.frames) for place in strict if place]
    if not costs or len(costs) > 0.95 * len(labels) or np.median(costs) < _WEAK:
        return strict
    lenient = align_words(listened.scores, labels, opens, paused, _LENIENT_SKIP)
    control = align_words(listened.scores, labels[::-1], [True, *opens[:0:-1]], paused, _LENIENT_SKIP)
    return lenient.words if control.cost - lenient.cost > math.sqrt(sum(map(len, labels))) else strict


def _believable(found: np.ndarray, known: Sequence[int], lengths: Sequence[int], opens: np.ndarray) -> np.ndarray:
    """Some words of any text can be found in any long recording. A few among missing ones are chance."""
    kept, bounds = found.copy(), np.append(opens, True)
    for start, end in runs(found).tolist():
        units = sum(known[start:end])
        enough = units >= (_SURE_SENTENCE if bounds[start] and bounds[end] else _SURE_RUN)
        in_company = found[max(0, start - _COMPANY) : end + _COMPANY].mean() > 0.5
        # Signs that the model does not know fit any speech.
        kept[start:end] = (enough or in_company) and 3 * units >= sum(lengths[start:end])
    return kept


def _paused(listened: Listened) -> np.ndarray:
    step, paused = listened.frame_seconds, np.zeros(len(listened.scores), bool)
    quiet, wordless = runs(listened.quiet) * FRAME_SECONDS, runs(listened.scores[:, GAP] >= 0) * step
    for stretches, shortest in ((quiet, _QUIET_SECONDS), (wordless, _WORDLESS_SECONDS)):
        for start, end in stretches[np.diff(stretches)[:, 0] >= shortest].tolist():
            paused[round(start / step) : round(end / step)] = True
    return paused
