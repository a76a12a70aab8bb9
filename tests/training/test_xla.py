"""The real loop on torch-xla's CPU device: `make test-xla`."""

import importlib.util
import json

import pytest

from tests.workspace import finished

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch_xla"), reason="needs torch-xla: make test-xla")

COUNTED = """
import json
import torch_xla.debug.metrics as metrics
from allograph.settings.run import run_stage
from allograph.training.loop import Loop
from stages.train import main

counts, record = [], Loop._record

def counting(self):
    assert self.stepper.model.device.type == "xla"
    record(self)
    counts.append(metrics.metric_data("CompileTime")[0])

Loop._record = counting
run_stage(main)
print(json.dumps(counts))
"""


@pytest.mark.parametrize(
    ("kind", "method"), [("wav2vec2", "probe"), ("xls-r", "full"), ("w2v-bert", "lora"), ("whisper", "full")]
)
def test_compilations_stop_after_the_first_epoch(kind, method, workspace):
    train = {"method": method, "epochs": 3, "lr": 2e-3, "batch_size": 4, "speeds": [0.9, 1.0], "mask_time": 0.05}
    if method != "probe" and kind != "whisper":
        train["head_steps"] = 8
    run = workspace(kind, **train, layerdrop=0.2, hidden_dropout=0.1)
    output = finished(run.start("-c", COUNTED))
    counts = json.loads(next(line for line in output.splitlines() if line.startswith("[") and line[1].isdigit()))
    assert counts[0] > 0
    assert counts[1:] == counts[:1] * 2
    assert run.curve()[-1]["valid_loss"] < run.curve()[0]["valid_loss"]


def test_the_documented_configuration_starts_both_stages(workspace, tmp_path, monkeypatch):
    config = tmp_path / "xla.yaml"
    config.write_text("compute_environment: LOCAL_MACHINE\ndistributed_type: XLA\nnum_processes: 1\n")
    monkeypatch.delenv("ALLOGRAPH_LAUNCHED")
    run = workspace("wav2vec2", batch_size=8)
    assert " on xla " in finished(run.start("-m", "stages.train", ACCELERATE_CONFIG_FILE=str(config)))
    finished(run.start("-m", "stages.evaluate", ACCELERATE_CONFIG_FILE=str(config)))
    assert len(run.predictions()) == 12
