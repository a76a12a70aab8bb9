"""The hooks of a plugin that training calls, and the examples that ship."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import allograph
from allograph.cli import main
from allograph.core import plugin
from allograph.core.errors import UserError
from allograph.models.config import read_config
from allograph.models.interface import collate
from tests import tiny
from tests.models.test_tuned_paths import built
from tests.workspace import PREPARE, ROOT

EXAMPLES = ROOT / "examples"
QUICK = {"steps": 4, "batch_size": 4, "head_steps": 0}
HEAD = """
from torch import nn
from helper import Head

def head(width, tokens, settings):
    return Head(width, settings["size"], tokens)
"""
HELPER = """
from torch import nn

class Head(nn.Module):
    def __init__(self, width, size, tokens):
        super().__init__()
        self.inner, self.output = nn.Linear(width, size), nn.Linear(size, tokens)

    def forward(self, features, mask):
        return self.output(self.inner(features).relu()) * mask[..., None]
"""


@pytest.fixture
def write(tmp_path):
    def settings(source, **own):
        (tmp_path / "helper.py").write_text(HELPER)
        (tmp_path / "idea.py").write_text(source)
        return {"path": tmp_path / "idea.py", **own}

    return settings


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("kind", "method"),
    [("whisper", "probe"), ("whisper", "full"), ("xls-r", "full"), ("wavlm", "lora"), ("w2v-bert-adapter", "full")],
)
def test_a_loss_sees_each_layer_and_changes_the_gradient_but_not_the_loss_shown(kind, method, pretrained, write):
    model = built(pretrained(kind), method=method, **{"final_dropout": 0.0} if method != "probe" else {}).train()
    texts = ["abba cede", "ab"]
    batch = collate([model.inputs(tiny.tones(text)).frames for text in texts], list(map(model.labels, texts)))

    def step(path=None, **settings):
        plugin.activate(path and plugin.Plugin.at(str(path), settings))
        torch.manual_seed(0)
        loss = model(batch)
        found = torch.autograd.grad(loss, [w for w in model.parameters() if w.requires_grad], allow_unused=True)
        return loss.item(), torch.cat([part.flatten() for part in found if part is not None])

    stock, intermediate = step(), step(EXAMPLES / "intermediate_ctc.py")
    assert intermediate[0] == pytest.approx(stock[0])
    assert not torch.allclose(intermediate[1], stock[1], atol=1e-4)
    torch.testing.assert_close(step(EXAMPLES / "intermediate_ctc.py", weight=0)[1], stock[1])
    last = "def loss(step, settings):\n assert step.output_layer(step.hidden[-1]).allclose(step.logits, atol=1e-5)\n"
    if "adapter" not in kind:
        torch.testing.assert_close(step(write(f"{last} return 2 * step.loss")["path"])[1], 2 * stock[1])


def test_an_edited_augmentation_meets_no_cached_features_and_without_it_the_baseline_returns(workspace, write):
    run = workspace("hubert", **QUICK)

    def weights(**settings):
        return run.set(plugin=settings).run("train").weights()

    baseline = weights(path=None)
    assert same(baseline, weights(**write("def augment(samples, rng, settings):\n return samples")))
    echoing = weights(path=EXAMPLES / "reverberation.py", share=1)
    assert not same(baseline, echoing)
    assert read_config(run.paths.model).plugin.settings == {"share": 1}
    assert not same(echoing, weights(seconds=0.1))
    assert same(echoing, weights(seconds=0.4))
    assert same(baseline, weights(path=None))
    assert read_config(run.paths.model).plugin is None


@pytest.mark.parametrize(("method", "draws"), [("probe", 3), ("full", 4)])
def test_only_training_clips_are_augmented_and_a_probe_takes_few_draws_in_turn(method, draws, workspace, write):
    source = (
        "def augment(samples, rng, settings):\n print(rng.random(), file=open(settings['log'], 'a'))\n return samples"
    )
    run = workspace("hubert", method=method, epochs=4, batch_size=24)
    run.set(plugin=write(source, log=run.folder / "drawn")).run("train")
    drawn = (run.folder / "drawn").read_text().split()
    assert (len(drawn), len(set(drawn))) == (24 * 4, 24 * draws)


def test_the_plugins_optimizer_and_schedule_make_the_updates(workspace, write):
    source = """
import torch

def optimizer(groups, lr, settings):
    return torch.optim.SGD(groups, lr * settings["times"])

def schedule(step, steps, settings):
    return 1 / steps if step == steps - 1 else 0
"""
    run = workspace("hubert", **QUICK, lr=0.01)
    biases = [run.set(plugin=write(source, times=n)).run("train").weights()["head.output.bias"] for n in (0, 10, 20)]
    assert run.curve()[-1]["lr"] == pytest.approx(0.01 / 4)
    assert (biases[1] - biases[0]).abs().max() > 1e-4
    torch.testing.assert_close(biases[2] - biases[0], 2 * (biases[1] - biases[0]))


@pytest.mark.parametrize("method", ["probe", "lora"])
def test_a_model_with_its_own_head_learns_and_opens_only_with_trust(method, workspace, write, tone_corpus, tmp_path):
    run = workspace("xls-r", method=method, epochs=3, batch_size=2, lr=4e-3).set(plugin=write(HEAD, size=24))
    run.run("train", "evaluate")
    assert run.curve()[-1]["train_loss"] < run.curve()[0]["train_loss"]
    assert "holds Python code" in (run.paths.model / "README.md").read_text()
    kept = shutil.copytree(run.paths.model, tmp_path / "kept")
    run.set(train={"start_from": kept, "steps": 1}).run("train")
    with pytest.raises(UserError, match=r"has the head of idea\.py"):
        run.set(plugin={"size": 8}).run("train")

    plugin.activate(None)
    (tmp_path / "idea.py").unlink(), (tmp_path / "helper.py").unlink()
    with pytest.raises(UserError, match="would run Python code"):
        allograph.load(kept)
    with pytest.raises(SystemExit, match="--trust-plugin"):
        main(["transcribe", str(kept), str(tone_corpus / "test0.wav")])
    with pytest.raises((RuntimeError, ValueError)):
        transformers.AutoModelForCTC.from_pretrained(kept)
    scored = sorted(row["hypothesis_final"] for row in run.predictions() if row["split"] == "test")
    trusted = allograph.load(kept, trust_plugin=True)
    assert sorted(trusted.transcribe([tone_corpus / f"test{number}.wav" for number in range(5)])) == scored != [""] * 5


def test_a_model_in_a_plugins_script_transcribes_with_no_trust_and_aligns_with_it(workspace, write, tone_corpus):
    source = "def convert(text, lang, settings):\n return text.replace('a', 'α')"
    run = workspace("hubert", epochs=8, batch_size=2, mask_time=0.0).set(script="plugin", plugin=write(source))
    run.run(*PREPARE[1:3], "train")
    plugin.activate(None)
    model, speech = allograph.load(run.paths.model), tiny.tones("abc dea")
    assert "α" in model.transcribe(speech, 16000)
    with pytest.raises(UserError, match="--trust-plugin"):
        model.align(speech, "abc dea", 16000)
    (sentence,) = allograph.load(run.paths.model, trust_plugin=True).align(speech, "abc dea", 16000)
    assert sentence.start is not None


def test_stored_code_is_never_written_outside_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(plugin.TRUST, "1")
    saved = plugin.SavedPlugin("idea.py", {"head": "0"}, {}, {"idea.py": (), str(tmp_path / "other.py"): ()})
    with pytest.raises(UserError, match="damaged"):
        saved.open("head", Path("model"))
    assert not (tmp_path / "other.py").exists()


def test_the_tone_error_rate_counts_tones_alone_and_joins_each_splits_metrics(workspace):
    metrics = runpy.run_path(str(EXAMPLES / "tone_error_rate.py"))["metrics"]
    assert metrics(["má lǎ", "ka˥˩"], ["pá là", "ga˥"], {}) == {"tone_er": 0.5}
    run = workspace("hubert", **QUICK).set(plugin={"path": EXAMPLES / "tone_error_rate.py", "marks": "abcde "})
    reported = json.loads((run.run("train", "evaluate", "report").paths.reports / "metrics.json").read_text())
    for split in "valid", "test":
        assert reported[split]["tone_er"] == pytest.approx(reported[split]["cer_final"], abs=1e-4)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def augment(s, rng, settings):\n s *= 2", r"augment\(\) gave NoneType, but must give the samples"),
        ("def augment(s, rng, settings):\n return s[None]", r"of shape \(1, \d+\)"),
        ("def augment(s, rng, settings):\n return s * float('nan')", "NaN or infinity"),
        ("def loss(step, settings):\n return step.logits.sum(1)", r"loss\(\) gave a tensor of shape \(4, 8\)"),
        ("def loss(step, settings):\n return step.loss.detach()", "no gradient"),
        ("def loss(step, settings):\n return step.hidden[9]", r'(?s)idea.py", line 2, in loss.*IndexError'),
        ("from torch import nn\ndef head(w, t, settings):\n return nn.Linear(w, t)", r"forward\(features, mask\)"),
        (
            "from helper import Head\ndef head(w, t, s):\n return Head(w, 4, 3)",
            r"must give logits of shape \(4, \d+, 8",
        ),
        ("def optimizer(groups, lr, settings):\n return groups", "gave list"),
        ("def schedule(step, steps, settings):\n return -1", "gave -1 at step 0"),
    ],
)
def test_a_wrong_result_names_the_hook_and_what_it_must_give(source, message, workspace, write):
    with pytest.raises(UserError, match=message):
        workspace("hubert", **QUICK).set(plugin=write(source)).run("train")


def test_subword_units_are_learnt_and_decoded(workspace):
    run = workspace("hubert", epochs=8, batch_size=2, mask_time=0.0).set(vocab={"subwords": 10})
    run.run("vocab", "train", "evaluate")
    assert np.count_nonzero([len(unit) > 1 for unit in read_config(run.paths.model).units]) == 4
    assert run.metrics()["test"]["cer_final"] < 0.4
