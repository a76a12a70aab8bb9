"""Which clips make each update."""

import collections
import itertools

import numpy as np
import pytest

from allograph.audio.augmentation import View
from allograph.corpus.clips import Clip
from allograph.training.sampler import Example, Sampler, language_repeats


def examples(count, weights=(1.0,)):
    """With lengths as skewed as those of real corpora."""
    lengths = np.random.default_rng(0).lognormal(1.5, 0.6, count).clip(0.5, 30).tolist()
    clips = [Clip(str(number), "train", "a", seconds=length) for number, length in enumerate(lengths)]
    return [Example(clip, "a", weight) for clip, weight in zip(clips, itertools.cycle(weights))]


@pytest.mark.parametrize(("count", "seconds"), [(150, 12), (150, 64), (20_000, 500)])
@pytest.mark.parametrize("speeds", [[1.0], [0.9, 1.0, 1.1]])
def test_an_epoch_has_every_clip_once_with_at_most_a_tenth_of_padding(count, seconds, speeds):
    sampler = Sampler(examples(count), seconds, None, 0, [View(speed) for speed in speeds])
    for epoch in range(2):
        updates = list(sampler.updates(epoch * len(sampler), (epoch + 1) * len(sampler)))
        assert sorted(int(pick.example.clip.id) for update in updates for pick in update) == list(range(count))
        lengths = [[pick.example.clip.seconds / pick.view.speed for pick in update] for update in updates]
        padded = [len(batch) * max(batch) for batch in lengths]
        assert sum(padded) < 1.1 * sum(map(sum, lengths))
        assert all(size < 1.25 * seconds for size, batch in zip(padded, lengths, strict=True) if len(batch) > 1)


def test_the_longest_clips_come_first_and_any_step_can_be_resumed():
    sampler = Sampler(examples(200), 40, None, seed=0)
    steps, whole = len(sampler), list(sampler.updates(0, 3 * len(sampler)))
    assert whole[0][0].example.clip.seconds > 0.88 * max(example.clip.seconds for example in examples(200))
    assert list(sampler.updates(steps + 5, 2 * steps + 2)) == whole[steps + 5 : 2 * steps + 2]
    batches = [{frozenset(batch) for batch in whole[at : at + steps]} for at in (steps, 2 * steps)]
    assert len(batches[0] & batches[1]) < steps / 2


def test_a_small_language_is_not_drowned_by_a_large_one():
    seconds = {"cs": 180, "pl": 360_000, "sk": 45, "hu": 1}
    repeats = language_repeats(seconds, "cs")
    assert {lang: repeats[lang] * seconds[lang] for lang in seconds} == {"cs": 180, "pl": 360, "sk": 90, "hu": 3}


def test_an_epoch_has_each_clip_as_often_as_its_weight_says_and_in_time_every_clip():
    sampler, heard = Sampler(examples(60, [1.0, 2.5] + [0.25] * 4), 20, None, seed=0), set()
    for epoch in range(40):
        updates = sampler.updates(epoch * len(sampler), (epoch + 1) * len(sampler))
        picked = [pick.example for update in updates for pick in update]
        assert collections.Counter(example.repeats for example in picked) == {1.0: 10, 0.25: 10, 2.5: 25}
        heard |= {example.clip.id for example in picked}
    assert len(heard) == 60
