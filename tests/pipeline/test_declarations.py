"""The files that repeat what the code says are up to date."""

import os
import subprocess
import sys

import pytest

from allograph.core.stages import STAGES, dvc_yaml
from allograph.core.storage import read_yaml
from allograph.project.fingerprints import stage_code
from allograph.project.git import gitignore
from allograph.settings.params import Params
from tests.workspace import ROOT
from tools.reference import commands_page, settings_page


def code_of(name):
    return {file.relative_to(ROOT).as_posix() for file in stage_code(STAGES[name], Params())}


def test_dvc_yaml_is_current():
    assert (ROOT / "dvc.yaml").read_text(encoding="utf-8") == dvc_yaml(), "run `make generated`"


def test_gitignore_starts_with_what_init_writes():
    assert (ROOT / ".gitignore").read_text(encoding="utf-8").startswith(gitignore())


def test_a_stage_depends_on_its_own_settings_and_code():
    assert [name for name in STAGES if "allograph/settings/train.py" in code_of(name)] == ["train"]
    for package, stages in {"training": ["train"], "reporting": ["report"]}.items():
        assert [name for name in STAGES if any(f"/{package}/" in file for file in code_of(name))] == stages
    for name in ("download", "preprocess"):
        assert not {"script", "text", "data/text"} & {*STAGES[name].settings, *STAGES[name].reads}
        assert not [file for file in code_of(name) if "/models/" in file]


def test_every_setting_that_borrows_from_a_checkpoint_is_fingerprinted():
    borrowed = {f"train.{key}" for key in Params().model_dump()["train"] if key.endswith("_from")}
    assert borrowed <= set(STAGES["train"].path_settings)


@pytest.mark.parametrize(("name", "page"), [("settings", settings_page), ("commands", commands_page)])
def test_the_reference_pages_are_current(name, page):
    assert (ROOT / f"docs/{name}.md").read_text(encoding="utf-8") == page(), "run `make generated`"


@pytest.mark.parametrize("section", [name for name, value in Params().model_dump().items() if isinstance(value, dict)])
def test_params_yaml_has_every_key_so_that_dvc_can_set_it(section):
    assert read_yaml(ROOT / "params.yaml")[section].keys() == Params().model_dump()[section].keys()
    assert section == "plugin" or any(section in stage.settings for stage in STAGES.values())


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
