"""The batches that each process gets."""

import itertools
import threading

import numpy as np
import pytest
import torch

from allograph.audio.augmentation import Augmenter, View
from allograph.core.roles import Role
from allograph.corpus.clips import Clip, open_clips, with_role
from allograph.settings.train import TrainSettings
from allograph.training.loader import Loader, Share
from allograph.training.sampler import Example, Sampler, usable, weighted_examples
from tests.models.test_tuned_paths import built

CPU = torch.device("cpu")
VIEWS = [View(0.9), View(1.0, 1)]


@pytest.fixture(scope="module")
def examples(prepared):
    return weighted_examples(with_role(open_clips(prepared.paths, "en"), Role.TRAIN), "en")


def loader_for(model, examples, workers=0):
    loader = Loader(model, examples, Augmenter(), False, CPU)
    loader.workers = workers
    return loader


def rows_of(batches):
    rows = (zip(one.inputs, one.lengths, one.labels, one.label_lengths, strict=True) for one in batches)
    return [(x[:length].tolist(), y[:count].tolist()) for x, length, y, count in itertools.chain(*rows) if count]


@pytest.mark.parametrize(("kind", "method"), [("whisper", "full"), ("wav2vec2", "probe")])
def test_workers_augment_and_read_ahead_and_give_the_same_batches(kind, method, pretrained, examples, monkeypatch):
    monkeypatch.setenv("ALLOGRAPH_CACHE_GB", "0")
    model, sampler = built(pretrained(kind), method=method), Sampler(examples, 0, 4, 0, VIEWS)
    plain = [rows_of(update.batches) for update in loader_for(model, examples).updates(sampler, 2, 9, Share())]
    threads, augment = [], Augmenter.__call__
    monkeypatch.setattr(Augmenter, "__call__", lambda *all: threads.append(threading.get_ident()) or augment(*all))
    updates = loader_for(model, examples, workers=2).updates(sampler, 2, 9, Share())
    assert [rows_of(update.batches) for update in updates] == plain
    assert len(threads) == 7 * 4
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("share", [Share(processes=3), Share(processes=2, least_passes=4), Share(pass_seconds=3.0)])
def test_an_update_has_the_same_clips_however_it_is_divided(share, pretrained, examples):
    loader, sampler = loader_for(built(pretrained("wav2vec2")), examples), Sampler(examples, 0, 7, 0)
    for step in range(len(sampler)):
        (whole,) = loader.updates(sampler, step, step + 1, Share())
        parts = [next(loader.updates(sampler, step, step + 1, share._replace(rank=n))) for n in range(share.processes)]
        batches = [batch for part in parts for batch in part.batches]
        assert sorted(rows_of(batches)) == sorted(rows_of(whole.batches))
        assert {part.labels for part in parts} == {sum(len(labels) for _, labels in rows_of(batches))}
        assert all(batch.inputs.shape[:2].numel() / 50 <= share.pass_seconds for batch in batches)


def test_fixed_shapes_are_few_and_the_same_in_every_epoch_and_process(pretrained, examples):
    loader = loader_for(built(pretrained("w2v-bert")), examples)
    sampler = Sampler(examples, 0, 5, 0, [View(0.9), View(1.1)], fixed_shapes=True)

    def shapes(epoch, rank):
        updates = loader.updates(sampler, epoch * len(sampler), (epoch + 1) * len(sampler), Share(rank, 2))
        return [(*batch.inputs.shape, *batch.labels.shape) for update in updates for batch in update.batches]

    assert shapes(1, 0) == shapes(1, 1)
    assert set(shapes(0, 0)) == set(shapes(1, 0))
    assert len(set(shapes(0, 0))) < len(sampler)


def test_a_speed_that_leaves_too_few_frames_is_not_used(pretrained, examples):
    model, clip = built(pretrained("wav2vec2")), examples[0].clip
    crowded = [Example(clip, ("ab" * 100)[: clip.samples // 320 - 2])]
    (update,) = loader_for(model, crowded).updates(Sampler(crowded, 9, None, 0, [View(2.0)]), 0, 1, Share())
    assert model(update.batches[0]).isfinite()


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2"])
def test_the_first_update_of_a_large_corpus_opens_and_labels_only_its_own_clips(
    kind, pretrained, examples, monkeypatch
):
    model, many, calls = built(pretrained(kind)), examples * 1000, []
    for owner, name in (Clip, "waveform"), (type(model), "labels"):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *all, real=real: calls.append(real) or real(*all))
    kept, left_out = usable(many, model, TrainSettings())
    next(loader_for(model, kept).updates(Sampler(kept, 0, 4, 0), 3000, 9000, Share()))
    assert not left_out
    assert 8 <= len(calls) <= 2 * 8 * torch.get_num_threads()


@pytest.mark.parametrize("method", ["probe", "full"])
@pytest.mark.parametrize("kind", ["whisper", "xls-r", "w2v-bert-adapter"])
def test_a_clip_that_is_judged_by_its_length_has_the_frames_that_it_needs(kind, method, pretrained):
    model = built(pretrained(kind), method=method)
    for samples in (100, 959, 1281, 4799, 16000) if model.alphabet else ():
        (output,) = model.outputs([model.inputs(torch.rand(samples).numpy())], [None])
        assert model.refusal(samples, ([3, 4] * 99)[: output.frames + 1]) == "more labels than frames"
        assert model.refusal(samples, ([3, 4] * 99)[: max(1, output.frames - 7)]) is None
    assert model.alphabet or model.refusal(30 * 16000 + 1, [3])


@pytest.mark.parametrize("samples", [1040, 1200, 16001])
def test_w2v_berts_filter_banks_are_the_stock_ones(samples, pretrained):
    model, waveform = built(pretrained("w2v-bert")), np.random.default_rng(0).normal(0, 0.1, samples).astype("f")
    stock = model.extractor(waveform, sampling_rate=16000, return_tensors="pt")
    expected = stock["input_features"][0, : stock["attention_mask"].sum()]
    torch.testing.assert_close(model.inputs(waveform).frames, expected, atol=1e-4, rtol=0)
