"""A probe's parts give what the stock encoder gives, and its cheap augmentations keep a clip trainable."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from allograph.models.config import DecoderChoice
from allograph.models.ctc import frames_needed
from allograph.models.decoders import build_decoder
from allograph.models.families import FAMILIES as FAMILY_TABLE
from allograph.models.int8 import Int8Linear, quantize
from allograph.models.interface import collate
from allograph.models.kernels import trained_attention
from allograph.models.masking import length_mask
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.probe.regularizers import disagreement, masked, stretched
from allograph.models.probe.source import FrozenLayers, PretrainedParts
from allograph.models.recipe import Task, resolve_recipe
from allograph.models.saved import open_model, open_published
from allograph.settings.train import TrainSettings
from tests import tiny
from tests.inference.recordings import PROBE

CPU = torch.device("cpu")
CLIPS = [tiny.tones("abba cede dd"), tiny.tones("ab"), tiny.tones("ba")]
FAMILIES = ["wav2vec2", "xls-r", "mms", "hubert", "wavlm", "w2v-bert"]


def parts(folder, layers, **options):
    return PretrainedParts(find_pretrained(str(folder), TrainSettings()), FrozenLayers(layers, "fp32", **options))


@pytest.mark.parametrize("kind", FAMILIES)
@torch.no_grad()
def test_top_layers_on_cached_features_are_the_stock_layers_also_in_a_padded_batch(kind, pretrained):
    low = parts(pretrained(kind), 1)
    batch = collate([clip.frames for clip in low.encoder(CPU)(CLIPS)], [[]] * 3)
    top = low.encoder_class.top_layers(low.pretrained, 1, 3).eval()
    found = top(batch.inputs, length_mask(batch.lengths, batch.inputs.shape[1]))
    whole = parts(pretrained(kind), 3).encoder(CPU)
    for row, clip in zip(found, CLIPS, strict=True):
        expected = whole([clip])[0].frames
        torch.testing.assert_close(row[: len(expected)], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["wav2vec2", "xls-r", "w2v-bert", "whisper"])
def test_a_clip_is_encoded_alike_alone_and_in_a_batch(kind, pretrained):
    encoder = parts(pretrained(kind), 2).encoder(CPU)
    for together, clip in zip(encoder(CLIPS), CLIPS, strict=True):
        torch.testing.assert_close(together, encoder([clip])[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("seconds", [1, 29.9])
def test_the_rest_of_whisper_carries_cached_features_to_the_published_encoders_output(seconds, pretrained):
    low, clip = parts(pretrained("whisper"), 1), np.resize(CLIPS[0], int(seconds * 16000))
    found = low.remainder("en", CPU, {})(low.encoder(CPU)([clip])[0])
    whole = open_published(low.pretrained, "en", TrainSettings(), CPU)
    whole.use_padding("sampled")
    torch.testing.assert_close(found, whole.outputs([whole.inputs(clip)], [None])[0].encoded(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("convolution", [False, True])
@torch.no_grad()
def test_int8_stays_close_despite_channels_a_hundred_times_the_rest(convolution):
    torch.manual_seed(0)
    layer = nn.Conv1d(256, 96, 1, bias=False) if convolution else nn.Linear(256, 96)
    frames = torch.randn(2, 50, 256)
    frames[..., 7] *= 100
    # As in real encoders, the weights of such a channel are small.
    layer.weight[:, 7] /= 100
    inputs = frames.mT if convolution else frames
    expected, found = layer(inputs), Int8Linear(layer)(inputs)
    assert (found - expected).norm() < 0.15 * expected.norm()
    plain = torch.randn_like(inputs)
    assert (Int8Linear(layer)(plain) - layer(plain)).norm() < 0.03 * layer(plain).norm()


def test_int8_leaves_alone_what_it_cannot_take():
    layers = nn.Sequential(nn.Linear(64, 8), nn.Linear(8, 8), nn.Conv1d(64, 64, 3))
    quantize(layers)
    assert [type(layer) for layer in layers] == [Int8Linear, nn.Linear, nn.Conv1d]


@pytest.mark.parametrize("kind", ["wavlm", "w2v-bert", "whisper"])
def test_an_int8_encoder_is_close_to_the_exact_one(kind, pretrained):
    exact, rounded = (parts(pretrained(kind), 2, int8=int8).encoder(CPU)(CLIPS[:1])[0].frames for int8 in (False, True))
    assert 0 < (rounded - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_stretching_keeps_order_and_room_for_every_label(fixed_shapes):
    labels = [[3, 3, 4, 5, 6, 7, 8, 9, 3], [3]]
    batch = collate([torch.arange(10.0)[:, None], torch.arange(40.0)[:, None]], labels)
    lengths = set()
    for seed in range(30):
        torch.manual_seed(seed)
        found = stretched(batch, 0.25, fixed_shapes)
        assert found.lengths[0] >= frames_needed(labels[0]) == 10
        row = found.inputs[1, : found.lengths[1], 0]
        assert (row.diff() >= 0).all()
        assert (row[0] <= 1, row[-1] >= 38) == (True, True)
        assert not fixed_shapes or found.inputs.shape[1] == 50
        lengths.add(int(found.lengths[1]))
    assert 30 <= min(lengths) < 35 < 45 < max(lengths) <= 50


def test_masking_hides_its_share_behind_the_mean_of_the_clips_own_frames():
    torch.manual_seed(0)
    features, real = torch.randn(2, 2000, 400) + 3, length_mask(torch.tensor([2000, 1000]), 2000)
    features[1, 1000:] = 100
    found = masked(features, real, 0.2)[1, :1000]
    changed = found != features[1, :1000]
    assert [float(changed.all(side).float().mean()) for side in (0, 1)] == pytest.approx([0.2, 0.2], abs=0.08)
    torch.testing.assert_close(found[changed], features[1, :1000].mean(0).expand_as(found)[changed])


def test_disagreement_is_the_symmetric_divergence_of_real_frames():
    first, second = torch.randn(2, 2, 6, 5).log_softmax(-1)
    batch = collate([torch.zeros(6), torch.zeros(4)], [[1], [1]])
    each = (first.exp() - second.exp()) * (first - second) / 2
    assert float(disagreement(first, second, batch)) == pytest.approx(float(each[0].sum() + each[1, :4].sum()))


@pytest.mark.parametrize(
    ("width", "task", "train", "expected"),
    [
        (512, Task(decoder_knows_language=True), {}, (3, True)),
        (512, Task(demo=True), {}, (0, True)),
        (768, Task(decoder_knows_language=True), {}, (0, True)),
        (768, Task(decoder_knows_language=True, unlabelled=True), {}, (2, True)),
        (512, Task(), {"precision": "fp32"}, (3, False)),
        (1280, Task(on_cpu=False), {}, (2, False)),
        (512, Task(), {"layers": 2}, (1, True)),
    ],
)
def test_layers_are_tuned_where_that_is_cheap_or_the_decoder_cannot_help(
    width, task, train, expected, pretrained, monkeypatch
):
    found = find_pretrained(str(pretrained("whisper")), TrainSettings())
    config = found.read_config() | {"d_model": width, "encoder_layers": 6}
    monkeypatch.setattr(type(found), "read_config", lambda _: config)
    recipe = resolve_recipe(TrainSettings(**train), found, "fp32", task)
    assert (recipe.tuned_layers, recipe.int8) == expected


@pytest.mark.parametrize(("depth", "known", "unknown"), [(6, 6, 6), (12, 10, 8), (32, 27, 25)])
def test_a_deep_whisper_is_read_lower_down_in_a_language_that_it_lacks(depth, known, unknown):
    assert [FAMILY_TABLE["whisper"].probe_layer(depth, knows) for knows in (True, False)] == [known, unknown]


def test_only_a_probe_that_keeps_the_decoder_pays_for_its_padding(pretrained):
    whole, light = (parts(pretrained("whisper"), 1, for_decoder=needed) for needed in (True, False))
    (before,), (after,) = (source.encoder(CPU)(CLIPS[:1]) for source in (whole, light))
    assert (whole.has_decoder, light.has_decoder) == (True, False)
    assert len(before.padding) - len(after.padding) == 32
    torch.testing.assert_close(after.frames, before.frames, atol=0.02, rtol=0)


def test_plain_attention_gives_the_fused_kernels_output_and_gradients():
    inputs = torch.randn(3, 2, 4, 20, 8, generator=torch.Generator().manual_seed(0))
    bias = length_mask(torch.tensor([20, 11]), 20)[:, None, None].float().log()

    def results(kernel, dtype):
        own = inputs.to(dtype, copy=True).requires_grad_()
        output = kernel(*own, bias)
        return output.float(), torch.autograd.grad(output.square().sum(), own)[0].float()

    fused = results(nn.functional.scaled_dot_product_attention, torch.float32)
    torch.testing.assert_close(results(trained_attention, torch.bfloat16), fused, atol=0.1, rtol=0.05)


def test_a_probes_decoder_may_write_the_signs_of_its_training_text(pretrained, monkeypatch):
    saved = open_model(Path(PROBE), CPU)
    remainder = parts(pretrained("whisper"), 1).remainder("en", CPU, {})
    monkeypatch.setattr(saved.model, "remainder", lambda: remainder)
    whisper = remainder
    colon, equals = whisper.tokenizer.convert_tokens_to_ids(":=")
    whisper.network.generation_config.suppress_tokens = [colon, equals]
    config = replace(saved.config, units=(*saved.config.units, ":"))
    build_decoder(saved.model, config, DecoderChoice("attention"), None)([])
    assert whisper.network.generation_config.suppress_tokens == [equals]
