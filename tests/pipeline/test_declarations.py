"""The files that repeat what the code says are up to date."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from allograph.core.import_closure import closure, files_of
from allograph.core.outputs import STAGES as NAMES
from allograph.core.yaml12 import read_yaml
from allograph.project import fingerprints
from allograph.settings.params import Params
from tests.workspace import ROOT, Workspace, finished
from tools.settings_reference import reference

STAGES = {name: yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"][name] for name in NAMES}

LOADED = """
import json, runpy, sys
runpy.run_module(sys.argv.pop(), run_name="__main__")
print(json.dumps({name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}))
"""


def unlisted(name, files):
    deps = [ROOT / dep for dep in STAGES[name]["deps"]]
    # These two only describe and forward.
    files = [file for file in files if file.name not in ("__init__.py", "version.py")]
    return sorted(str(file.relative_to(ROOT)) for file in files if not any(map(file.is_relative_to, deps)))


@pytest.mark.parametrize("name", NAMES)
def test_a_stage_depends_on_all_that_it_imports_and_on_no_other_package(name):
    imported = closure([ROOT / f"stages/{name}.py"]).files
    if name == "download":
        # The fingerprint of a corpus that is aligned covers that code.
        imported -= closure(files_of(fingerprints.ALIGNER)).files - closure(files_of("allograph.corpus")).files
    assert unlisted(name, imported) == [], "add these, or their packages, to the stage's deps in dvc.yaml"
    code = [ROOT / dep for dep in STAGES[name]["deps"] if dep.startswith("allograph")]
    assert [dep for dep in code if not dep.exists()] == []
    assert [dep for dep in code if dep.is_dir() and not any(file.is_relative_to(dep) for file in imported)] == []
    assert "requirements.txt" in STAGES[name]["deps"]


def test_the_reports_code_does_not_retrain_and_the_script_spares_the_audio():
    for name in NAMES[:-1]:
        assert not [dep for dep in STAGES[name]["deps"] if "report" in dep]
    for name in ("download", "preprocess"):
        assert not {"script", "text", "data/text"} & {*STAGES[name]["params"], *STAGES[name]["deps"]}


def test_a_users_files_are_watched_only_through_fingerprints():
    for name, stage in STAGES.items():
        assert not [dep for dep in stage["deps"] if "${" in dep]
        assert (f"fingerprints/{name}.json" in stage["deps"]) == (name in fingerprints.STAGES)
    borrowed = {f"train.{key}" for key in Params().model_dump()["train"] if key.endswith("_from")}
    assert borrowed <= set(fingerprints.STAGES["train"])


@pytest.mark.slow
def test_every_module_that_a_running_stage_loads_is_a_dependency(tmp_path, tone_corpus, pretrained):
    run = Workspace(tmp_path, lang="ko", script="jamo", corpus=tone_corpus, model=pretrained("whisper"))
    run.set(train={"epochs": 1})
    (tmp_path / ".dvc").mkdir()
    for name in ("dvc.yaml", ".dvcignore"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    for name in ("sources", *NAMES):
        output = finished(run.start("-c", LOADED, f"stages.{name}"))
        assert ".dvcignore" not in output
        assert "site-packages" not in output.rpartition("\n{")[0], "a library's warning: see `_NOISE` in console.py"
        modules = json.loads(output.splitlines()[-1])
        assert ("torch" in modules) == (name in ("train", "evaluate"))
        if name != "sources":
            ours = [Path(file) for module, file in modules.items() if module.startswith("allograph.") and file]
            assert unlisted(name, ours) == []


def test_the_settings_reference_is_current():
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == reference(), "run `make generated`"


@pytest.mark.parametrize("section", [name for name, value in Params().model_dump().items() if isinstance(value, dict)])
def test_params_yaml_has_every_key_so_that_dvc_can_set_it(section):
    assert read_yaml(ROOT / "params.yaml")[section].keys() == Params().model_dump()[section].keys()
    assert any(section in stage["params"] for stage in STAGES.values())


@pytest.mark.parametrize(
    ("own", "policy"),
    [({}, "passive 3000"), ({"OMP_WAIT_POLICY": "active"}, "active None"), ({"GOMP_SPINCOUNT": "0"}, "passive 0")],
)
def test_importing_allograph_loads_nothing_heavy_and_lets_waiting_threads_sleep(own, policy):
    heavy = "{'torch', 'numpy', 'pydantic', 'transformers'} & set(sys.modules)"
    names = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")
    check = f"import allograph, os, sys; print(*map(os.getenv, {names}), *({heavy}))"
    variables = {name: value for name, value in os.environ.items() if name not in names} | own
    assert subprocess.check_output([sys.executable, "-c", check], cwd=ROOT, env=variables, text=True).strip() == policy
