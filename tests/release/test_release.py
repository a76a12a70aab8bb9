"""What a release offered and stored keeps working with the current library."""

import json
import runpy
from pathlib import Path

import pytest

import allograph
from allograph.settings.params import read_params
from allograph.settings.run import Paths, Run
from tests import tiny
from tests.release.kept import RELEASES, STAGES, unpack
from tests.workspace import ROOT, forget_accelerate


@pytest.fixture(params=RELEASES)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("outputs", tmp_path / "stored", request.param))
    return tmp_path / "stored"


def run_scripts(folder, names):
    for name in names:
        forget_accelerate()
        main = runpy.run_path(str(folder / f"{name}.py"))["main"]
        main(Run(read_params(Path("params.yaml")), Paths()))


def metrics(folder):
    return json.loads((folder / "reports/metrics.json").read_bytes())


@pytest.mark.parametrize("first", ["evaluate", "report"])
def test_stages_carry_on_from_stored_outputs(stored, first):
    before = metrics(stored)
    (stored / "reports/metrics.json").unlink()
    run_scripts(ROOT / "stages", STAGES[STAGES.index(first) :])
    after = metrics(stored)
    assert after.keys() >= before.keys()
    # The stored model is scored, the untrained one is random, and the second language model is gone.
    kept = {name: value for name, value in before["test"].items() if "untrained" not in name and "_lm" not in name}
    assert {name: after["test"][name] for name in kept} == kept
    assert after["test"]["cer"] < 0.4


def test_a_stored_model_writes_what_it_wrote(stored):
    model = allograph.load(stored / "data/model")
    for row in map(json.loads, (stored / "data/eval/predictions.jsonl").read_bytes().splitlines()):
        assert model.transcribe(stored / f"tones/{row['id']}.wav") == row.get("hypothesis_final", row["hypothesis"])


def test_each_kind_of_model_of_format_2_writes_what_it_wrote(tmp_path):
    models = unpack("outputs", tmp_path, "39a957f") / "models"
    for kind, transcripts in json.loads((models / "transcripts.json").read_bytes()).items():
        model = allograph.load(models / kind)
        assert {text: model.transcribe(tiny.tones(text), sampling_rate=16000) for text in transcripts} == transcripts
