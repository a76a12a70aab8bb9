"""Each fast path gives what the plain one gives."""

import copy
import threading
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional

from allograph.decoding.output import Output
from allograph.models import kernels
from allograph.models.devices.hardware import map_on_cores, resolve_precision
from allograph.models.families import family_of, implementation
from allograph.models.interface import collate
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.probe.source import FrozenLayers
from allograph.models.recipe import resolve_recipe
from allograph.models.whisper.decoder import encoded_together
from allograph.models.whisper.passes import Encoded
from allograph.settings.train import TrainSettings
from allograph.text.vocabulary import Vocabulary
from allograph.training.start import build_model
from tests import tiny

CPU = torch.device("cpu")
DROPOUTS = ["hidden_dropout", "feat_proj_dropout"]
TEXTS = ["abba cede dd", "ab"]


def built(folder, lang="en", **train):
    settings = TrainSettings(**{"method": "full", "head_steps": 0} | train)
    source = find_pretrained(str(folder), settings)
    torch.manual_seed(0)
    return build_model(source, lang, resolve_recipe(settings, source, "fp32"), Vocabulary(" abcde"), CPU).eval()


def batch_of(model, texts):
    return collate([model.inputs(tiny.tones(text)).frames for text in texts], [model.labels(text) for text in texts])


def test_the_projection_has_its_own_dropout(pretrained):
    rates = [built(pretrained("xls-r"), **{name: 0.3}).body.feature_projection.dropout.p for name in DROPOUTS]
    assert rates == [0.0, 0.3]


def outputs_and_gradients(module, inputs):
    inputs = inputs.clone().requires_grad_()
    outputs = module(inputs)
    return outputs, torch.autograd.grad(outputs.square().sum(), [inputs, *module.parameters()])


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.Linear(12, 7),
        lambda: torch.nn.Linear(12, 7, bias=False),
        lambda: torch.nn.Conv1d(8, 6, 1),
        lambda: torch.nn.Conv1d(8, 6, 3, stride=2, padding=1),
        lambda: torch.nn.utils.parametrizations.weight_norm(torch.nn.Conv1d(8, 8, 4, padding=2, groups=2), dim=2),
    ],
)
def test_fast_layers_agree_with_stock_ones(make, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    plain, inputs = make(), torch.randn(3, 8, 12)
    fast = copy.deepcopy(plain)
    kernels.use_fast_kernels(fast, "fp32", CPU)
    assert type(fast) is kernels.OneDnnLinear or "_conv_forward" in vars(fast)
    torch.testing.assert_close(
        outputs_and_gradients(fast, inputs), outputs_and_gradients(plain, inputs), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
@pytest.mark.parametrize("kind", ["whisper", "wav2vec2", "wavlm", "w2v-bert"])
def test_packed_weights_encode_as_plain_ones(kind, precision, tolerance, pretrained, monkeypatch):
    if precision == "bf16" and not kernels._has_avx512():
        pytest.skip("oneDNN needs AVX-512 for bf16")
    monkeypatch.setattr(kernels, "_has_avx512", lambda: True)
    source = find_pretrained(str(pretrained(kind)), TrainSettings())
    encoder = implementation(family_of(source.read_config(), kind).encoder)
    packed = encoder(source, FrozenLayers(1, precision), CPU)
    assert any(isinstance(layer, kernels.PackedLinear) for layer in packed.network.modules()) == (kind != "wavlm")
    features = packed([tiny.tones("abc")])[0].frames

    monkeypatch.setattr(kernels, "_has_avx512", lambda: False)
    plain = encoder(source, FrozenLayers(1, precision), CPU)
    torch.testing.assert_close(features, plain([tiny.tones("abc")])[0].frames, atol=tolerance, rtol=0)


def test_the_depthwise_convolution_agrees_with_conv1d():
    frames, weight = torch.randn(2, 11, 6, requires_grad=True), torch.randn(6, 9, requires_grad=True)
    results = [kernels.depthwise(frames, weight), functional.conv1d(frames.mT, weight[:, None], padding=4, groups=6).mT]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(r.square().sum(), [frames, weight]) for r in results), atol=1e-3, rtol=1e-4
    )


@torch.no_grad()
def test_weights_rounded_and_packed_once_give_what_autocast_gives_and_spare_a_tied_embedding():
    plain = torch.nn.Sequential(torch.nn.Embedding(9, 8), torch.nn.Linear(8, 8), torch.nn.Linear(8, 9, bias=False))
    plain[2].weight = plain[0].weight
    rounded = copy.deepcopy(plain)
    kernels.round_linear_weights(rounded, torch.bfloat16)
    assert [layer.weight.dtype for layer in rounded] == [torch.float32, torch.bfloat16, torch.bfloat16]
    kernels.pack_weights(rounded, CPU)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(rounded(torch.arange(9)), plain(torch.arange(9)))


def test_cheap_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = kernels.dropout(torch.ones(100_001, 4), 0.3, True)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.3] * 4, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("kind", ["wav2vec2", "xls-r", "mms", "hubert", "wavlm", "w2v-bert", "w2v-bert-adapter"])
def test_a_padded_batch_has_the_stock_loss_of_its_clips_alone(kind, frozen, pretrained):
    model = built(pretrained(kind), freeze_front_end=frozen)
    model.network.config.ctc_loss_reduction = "sum"
    stock = 0
    for text in TEXTS:
        inputs = model.extractor(tiny.tones(text), sampling_rate=16000, return_tensors="pt", return_attention_mask=True)
        stock += model.network(**inputs, labels=torch.tensor([model.labels(text)])).loss
    # The adapter's convolution sees one frame of padding, in stock transformers as here.
    assert model(batch_of(model, TEXTS)).item() == pytest.approx(stock.item(), rel=1e-2 if "adapter" in kind else 1e-5)


@pytest.mark.parametrize("kind", ["wav2vec2", "whisper"])
def test_filler_rows_and_fixed_shapes_do_not_change_the_loss(kind, pretrained):
    model = built(pretrained(kind), whisper_padding="full")
    expected = model(batch_of(model, TEXTS))
    model.fixed_shapes = True
    inputs, labels = [model.inputs(tiny.tones(text)).frames for text in TEXTS], list(map(model.labels, TEXTS))
    assert model(collate(inputs, labels, (4, 256, 30))).item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_whispers_loss_is_the_stock_one_with_one_start_token(attention, pretrained):
    model = built(pretrained("whisper"), "de", whisper_padding="full")
    model.network.config._attn_implementation = attention
    assert model.tokenizer.decode(model.prefix()) == "<|startoftranscript|><|de|><|transcribe|><|notimestamps|>"
    stock = transformers.WhisperForConditionalGeneration.from_pretrained(pretrained("whisper"))
    expected = 0
    for text in TEXTS:
        tokens = torch.tensor([model.prefix() + model.labels(text)])
        features = model.extractor(tiny.tones(text), sampling_rate=16000, return_tensors="pt").input_features
        logits = stock(features, decoder_input_ids=tokens[:, :-1]).logits
        expected += functional.cross_entropy(logits[0, 3:], tokens[0, 4:], reduction="sum")
    assert model(batch_of(model, TEXTS)).item() == pytest.approx(expected.item(), rel=1e-5)


def test_whisper_can_learn_symbols_that_it_was_forbidden_and_text_that_looks_like_a_token(pretrained):
    model = built(pretrained("whisper"), "kab")
    labels = model.labels("a:<|endoftext|>")
    assert labels.count(model.network.config.eos_token_id) == 1
    model.use_texts({"kab": ["b a:<|endoftext|>"]})
    forbidden = model.tokenizer.convert_ids_to_tokens(model.network.generation_config.suppress_tokens)
    assert "#" in forbidden
    assert ":" not in forbidden


def test_whisper_refuses_what_it_would_cut(pretrained):
    model = built(pretrained("whisper"))
    assert model.refusal(30 * 16000, [1] * 44) is None
    assert "30 s" in model.refusal(30 * 16000 + 1, [1])
    assert "tokens" in model.refusal(100, [1] * 45)


def test_ctc_counts_the_blank_between_repeats(pretrained):
    model = built(pretrained("wav2vec2"))
    assert model.refusal(5 * 320, model.labels("abc")) is None
    assert model.refusal(5 * 320, model.labels("abb")) == "more labels than frames"


@pytest.mark.parametrize("kind", ["wav2vec2", "w2v-bert"])
def test_masking_a_very_short_clip_is_harmless(kind, pretrained):
    model = built(pretrained(kind), mask_time=0.5, mask_feature=0.5).train()
    assert model(collate([model.inputs(np.ones(300, np.float32)).frames], [model.labels("a")])).isfinite()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 5e-2)])
def test_attention_head_by_head_agrees_with_the_fused_one(dtype, tolerance, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    parts, bias = torch.randn(3, 2, 40, 4, 16).transpose(2, 3), torch.rand(1, 1, 1, 40) * 3
    expected = functional.scaled_dot_product_attention(*parts, bias)
    torch.testing.assert_close(kernels.attention(*parts.to(dtype), bias).float(), expected, atol=tolerance, rtol=0)


def test_auto_is_bf16_only_where_the_hardware_has_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    for native, expected in ((False, "fp32"), (True, "bf16")):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        assert resolve_precision("auto", CPU) == expected


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_sharing_clips_among_cores_keeps_their_order_and_the_thread_count(two_cores):
    found = list(map_on_cores(lambda number: (number, torch.get_num_threads()), range(9), CPU))
    assert found == [(number, 1) for number in range(9)]
    assert torch.get_num_threads() == 2


def test_the_top_of_whispers_encoder_takes_a_clip_on_each_core(two_cores):
    both = threading.Barrier(2, timeout=20)

    def encoded(value):
        both.wait()
        return Encoded(torch.full((1, 3, 4), value), None)

    outputs = [Output(3, 0.02, None, encoded=partial(encoded, value)) for value in (1.0, 2.0)]
    assert encoded_together(outputs, CPU).states[:, 0, 0].tolist() == [1, 2]


@pytest.mark.parametrize(("repeated", "forbidden"), [(3, 16), (15, 16), (16, 17), (25, 26)])
def test_whisper_may_repeat_as_much_as_its_training_text_does(repeated, forbidden, pretrained):
    model, run = built(pretrained("whisper")), list(range(repeated))
    model.calibrate([], [], [[1, 2], [*run, 99, *run]])
    assert model.network.generation_config.no_repeat_ngram_size == forbidden
