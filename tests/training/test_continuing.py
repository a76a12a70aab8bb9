"""Training on from an earlier model, and scoring one again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from allograph.cli import main
from allograph.core.errors import UserError
from allograph.core.storage import read_json
from allograph.evaluation import predictions
from allograph.inference.engine import Engine
from allograph.models.config import read_config
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.saved import open_model
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings
from allograph.training import start
from tests import tiny
from tests.workspace import PREPARE, Workspace

RELEASED = Path(__file__).parents[1] / "saved_models" / "format-1"
UNMOVED = {"steps": 1, "lr": 1e-12, "tuned_lr": 1e-12, "precision": "fp32"}


@pytest.fixture(scope="module")
def more_letters(tmp_path_factory):
    return tiny.save_corpus(tmp_path_factory.mktemp("more") / "tones", "abcdef", seed=5)


def weights(folder):
    """By the names of today's format, which keeps a probe's head and top layers in one file."""
    files = {"": "model", "head.": "head", "top.": "top"}
    paths = {prefix: folder / f"{name}.safetensors" for prefix, name in files.items()}
    return {prefix + key: w for prefix, path in paths.items() if path.is_file() for key, w in load_file(path).items()}


def assert_keeps_everything(parent, child):
    before, after = weights(parent), weights(child)
    for key in before.keys() - {"head.writable"}:
        torch.testing.assert_close(after[key][: len(before[key])], before[key], atol=1e-7, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "train"),
    [("w2v-bert", {"tuned_layers": 1, "tuned_epochs": 1}), ("whisper", {}), ("xls-r", {"method": "lora"})],
)
def test_a_child_keeps_every_layer_and_row_gains_new_units_and_records_its_parent(
    kind, train, workspace, more_letters, tmp_path
):
    parent = workspace(kind, **train).run("train").paths.model
    child = Workspace(tmp_path / "child", corpus=more_letters, model=parent, train={"start_from": parent, **UNMOVED})
    child.set(evaluate={"untrained": False}).run(*PREPARE, "train")
    assert_keeps_everything(parent, child.paths.model)
    old, new = (open_model(folder, torch.device("cpu")) for folder in (parent, child.paths.model))
    assert new.model.alphabet.tokens == (*old.model.alphabet.tokens, "f")
    assert new.config.method == old.config.method
    assert (new.config.parent.name, new.config.model) == ("model", old.config.model)
    assert new.trained_on.digests > old.trained_on.digests


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["probe", "ctc", "whisper"])
def test_a_model_of_the_first_release_can_be_trained_on(kind, workspace):
    run = workspace("wav2vec2", start_from=RELEASED / kind, **UNMOVED).set(model=read_config(RELEASED / kind).model)
    assert_keeps_everything(RELEASED / kind, run.run("train").paths.model)
    old, new = (open_model(folder, torch.device("cpu")) for folder in (RELEASED / kind, run.paths.model))
    clips = [tiny.tones("abc dea"), tiny.tones("eb ca")]
    before, after = (
        saved.model.plain_decoder(EvaluateSettings())(Engine.of(saved).outputs(clips)) for saved in (old, new)
    )
    assert before == after
    assert all(before)


@pytest.mark.parametrize(
    ("model", "method", "way_out"),
    [("openai/whisper-base", "auto", "-S model="), (RELEASED / "probe", "full", "-S train.method=auto")],
)
def test_settings_that_contradict_the_parent_are_refused(model, method, way_out, workspace):
    with pytest.raises(UserError, match=f"{way_out}.*-S train.start_from=null"):
        workspace("wav2vec2", start_from=RELEASED / "probe", method=method).set(model=model).run("train")


@pytest.mark.slow
def test_auto_is_the_parents_model(workspace):
    run = workspace("wav2vec2", start_from=RELEASED / "probe", method="auto", **UNMOVED).set(model="auto")
    assert read_config(run.run("train").paths.model).model == read_config(RELEASED / "probe").model


@pytest.mark.slow
@pytest.mark.parametrize(("demo", "expected"), [(True, "openai/whisper-base"), (False, "openai/whisper-small")])
def test_auto_is_a_smaller_model_for_the_demo(demo, expected, workspace, pretrained, monkeypatch):
    asked, tiny_whisper = [], find_pretrained(str(pretrained("whisper")), TrainSettings())

    def named(name):
        return replace(tiny_whisper, name=name)

    for module in (start, predictions):
        monkeypatch.setattr(module, "find_pretrained", lambda name, *_, **__: asked.append(name) or named(name))
    run = workspace("whisper", method="probe", steps=1).set(
        model="auto", lang="cs", evaluate={"untrained": True, "max_tokens": 2}
    )
    summary = run.run(*PREPARE).paths.corpus / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"synthetic": demo}))
    run.run("train", "evaluate")
    assert asked == [expected] * 2


@pytest.mark.slow
def test_valid_clips_that_the_parent_trained_on_choose_nothing(workspace, tone_corpus, tmp_path):
    parent = workspace("wav2vec2").run("train").paths.model
    table = (tone_corpus / "manifest.tsv").read_text().splitlines()
    table[1:3] = [line.removesuffix("train") + "valid" for line in table[1:3]]
    shutil.copytree(tone_corpus, tmp_path / "resplit")
    (tmp_path / "resplit/manifest.tsv").write_text("\n".join(table))
    child = Workspace(tmp_path / "child", corpus=tmp_path / "resplit", model=parent)
    child.set(train={"start_from": parent, **UNMOVED}).run(*PREPARE, "train")
    assert read_json(child.paths.corpus / "summary.json")["splits"]["valid"]["clips"] == 9
    assert "on 7 valid clips" in child.summary()["decoder"]["reason"]


@pytest.mark.slow
def test_a_model_saved_in_another_script_is_not_converted_a_second_time(workspace):
    first = workspace("wav2vec2", method="full", lr=4e-3, epochs=4, batch_size=2).set(script="ipa")
    first.run("convert", "vocab", "train", "evaluate")
    again = workspace("wav2vec2", epochs=0).set(script="ipa", model=first.paths.model)
    again.run("convert", "vocab", "train", "evaluate")
    assert any(row["hypothesis"] for row in first.predictions())
    assert [row["hypothesis"] for row in again.predictions()] == [row["hypothesis"] for row in first.predictions()]
    with pytest.raises(UserError, match="writes ipa, which cannot be converted to native"):
        again.set(script="native").run("convert", "vocab", "train")


def test_keep_copies_a_model_and_never_replaces_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / "probe", "data/model")
    assert main(["keep", "monday"]) == 0
    Path("data/model/allograph.json").write_text(
        json.dumps(read_json(Path("data/model/allograph.json")) | {"licence": "mit"})
    )
    for name, complaint in (("monday", "exists already"), ("../out", "plain name")):
        with pytest.raises(SystemExit, match=complaint):
            main(["keep", name])
    assert [path.name for path in Path("models").iterdir()] == ["monday"]
    assert read_json(Path("models/monday/allograph.json"))["licence"] is None
    assert_keeps_everything(RELEASED / "probe", Path("models/monday"))
