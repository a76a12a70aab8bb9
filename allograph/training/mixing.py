"""How often an epoch has each clip, when sources and languages differ in size."""

import math
from collections import Counter
from collections.abc import Mapping

from allograph.audio.files import SAMPLE_RATE
from allograph.audio.prepared import PreparedAudio
from allograph.core.roles import Role
from allograph.corpus.clips import Clip
from allograph.text.references import Reference
from allograph.training.examples import Target

# In one epoch, no language is heard for longer than this many times the run's own, nor any clip more often than this.
MOST_SHARE = 2.0
MOST_REPEATS = 3.0


def training_targets(
    audio: PreparedAudio, references: Mapping[str, Reference], clips: Mapping[str, Clip], own_lang: str
) -> dict[int, Target]:
    chosen = {index: references[audio.ids[index]] for index in audio.with_role(Role.FIT)}
    samples: Counter[str] = Counter()
    for index, reference in chosen.items():
        samples[reference.lang or own_lang] += audio.samples[index]
    repeats = language_repeats({lang: count / SAMPLE_RATE for lang, count in samples.items()}, own_lang)
    targets = {}
    for index, reference in chosen.items():
        lang = reference.lang or own_lang
        weight = clips[reference.id].weight if reference.id in clips else 1.0
        targets[index] = Target(reference.text, lang, weight * repeats[lang])
    return targets


def language_repeats(seconds: Mapping[str, float], own_lang: str) -> dict[str, float]:
    """The run's own language is heard once. Time is shared out by the square root of each language's size."""
    own = seconds.get(own_lang) or max(seconds.values(), default=0)
    heard = {lang: own * min(math.sqrt(size / own), MOST_SHARE) for lang, size in seconds.items()}
    return {lang: min(heard[lang] / size, MOST_REPEATS) for lang, size in seconds.items()}
