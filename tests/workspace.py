"""Run stages on a folder of their own, in this process or as a user would."""

import csv
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

from allograph.core.storage import read_json, read_jsonl
from allograph.settings.params import read_params
from allograph.settings.run import Paths, Run

ROOT = Path(__file__).parents[1]
PREPARE = ("download", "convert", "vocab", "preprocess")


def forget_accelerate():
    """Accelerate keeps its precision for the life of a process, which normally runs one stage."""
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
        state.GradientState._reset_state()


class Workspace:
    def __init__(self, folder, **params):
        self.folder, self.params, self.paths = folder, {}, Paths.under(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.set(**params)

    def set(self, **params):
        for key, value in params.items():
            self.params[key] = self.params.get(key, {}) | value if isinstance(value, dict) else value
        (self.folder / "params.yaml").write_text(json.dumps(self.params, default=str), encoding="utf-8")
        return self

    def run(self, *stages):
        for stage in stages:
            forget_accelerate()
            importlib.import_module(f"stages.{stage}").main(Run(read_params(self.folder / "params.yaml"), self.paths))
        return self

    def start(self, *arguments, **variables):
        """Python in a new process, with its two output streams as one."""
        environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | variables
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([sys.executable, *arguments], cwd=self.folder, env=environment, text=True, **pipes)

    def summary(self):
        return read_json(self.paths.train / "summary.json")

    def metrics(self):
        return read_json(self.paths.eval / "metrics.json")

    def predictions(self):
        return list(read_jsonl(self.paths.eval / "predictions.jsonl"))

    def curve(self):
        with (self.paths.train / "curves.csv").open() as file:
            return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]

    def weights(self):
        from safetensors.torch import load

        return load((self.paths.model / "model.safetensors").read_bytes())


def finished(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    return output
