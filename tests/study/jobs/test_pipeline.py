import json
from collections import Counter
from pathlib import PureWindowsPath

import pytest
import yaml

from allograph.core.errors import UserError
from allograph.core.stages import STAGES, dvc_yaml
from allograph.study.jobs import pipeline as jobs
from allograph.study.jobs.pipeline import Pipeline, read_steps
from tests.study.made import study
from tests.workspace import ROOT

KOREAN = [{"lang": "ko", "script": "hangul"}, {"lang": "ko", "script": "jamo"}]


def pipeline(folder, rows, pages=False, **keys):
    return Pipeline(study(folder, rows, **keys), read_steps(ROOT / "dvc.yaml"), pages)


def stages(jobs):
    return Counter(name.partition("/")[0] for name in jobs)


def test_scripts_and_seeds_share_what_they_can(tmp_path):
    jobs = pipeline(tmp_path, [*KOREAN, "de"], seeds=[0, 1]).jobs
    assert stages(jobs) == {"download": 2, "preprocess": 2, "convert": 3, "vocab": 3, "train": 6, "evaluate": 6}
    assert set(stages(pipeline(tmp_path, ["de"], pages=True).jobs)) == set(STAGES)


@pytest.mark.parametrize(
    ("keys", "new"),
    [
        ({"seeds": [1, 0]}, {"train": 2, "evaluate": 2}),
        ({"models": ["a/b", "openai/whisper-base"]}, {"train": 2, "evaluate": 2}),
        ({"settings": {"evaluate": {"beams": 2}}}, {"evaluate": 2}),
        ({"settings": {"vocab": {"min_count": 2}}}, {"vocab": 2, "train": 2, "evaluate": 2}),
        ({"settings": {"train": {"method": "auto"}}, "description": "Other words."}, {}),
    ],
)
def test_a_change_to_the_card_makes_only_the_jobs_that_it_touches(tmp_path, keys, new):
    assert stages(pipeline(tmp_path, KOREAN[::-1], **keys).jobs.keys() - pipeline(tmp_path, KOREAN).jobs.keys()) == new


def test_each_fold_and_budget_has_its_own_jobs_once_the_speakers_are_counted(tmp_path):
    jobs = pipeline(tmp_path, KOREAN, folds=3, budgets=[10, 20]).jobs
    assert stages(jobs) == {"download": 6, "preprocess": 6, "convert": 12, "vocab": 12, "train": 12, "evaluate": 12}
    assert stages(pipeline(tmp_path, KOREAN, folds="speakers", budgets=[10, 20]).jobs) == {"download": 1}


def test_a_users_own_command_and_dependencies_are_kept(tmp_path):
    defined = yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"]
    defined["train"]["cmd"] = "nice python -m stages.train --note ${model}"
    defined["train"]["deps"] += ["lexicons/${lang}.txt", "stamp"]
    (tmp_path / "dvc.yaml").write_text(json.dumps({"stages": defined}), encoding="utf-8")
    made = Pipeline(study(tmp_path, ["de"], models=["my model"]), read_steps(tmp_path / "dvc.yaml"))
    (train,) = [job for job in made.jobs.values() if job.stage.name == "train"]
    entry = jobs.stage_entry(train, made.folder)
    assert "&& nice python -m stages.train --note 'my model' --params" in entry["cmd"]
    assert {"../../../../../lexicons/de.txt", "../../../../../stamp", "fingerprint.json"} <= set(entry["deps"])


def test_on_windows_no_command_has_a_single_quote(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "WINDOWS", True)
    made = pipeline(tmp_path, KOREAN, pages=True, folds=2)
    roots = {r"..\..\..": r"cd /d ..\..\.. && python", r"D:\Field work\asr": r'cd /d "D:\Field work\asr" && python'}
    for root, start in roots.items():
        monkeypatch.setattr(jobs, "_root_from", lambda _, root=root: PureWindowsPath(root))
        for job in made.jobs.values():
            command = jobs.stage_entry(job, PureWindowsPath(made.folder))["cmd"]
            assert command.startswith(start)
            assert "'" not in command
            assert f"--params studies/.runs/trial/{job.name}/params.yaml" in command


def test_a_pipeline_without_one_of_the_stages_is_refused(tmp_path):
    (tmp_path / "dvc.yaml").write_text(dvc_yaml().replace("  convert:", "  spell:"), encoding="utf-8")
    with pytest.raises(UserError, match='no plain stage "convert"'):
        read_steps(tmp_path / "dvc.yaml")


@pytest.mark.parametrize(("example", "trainings"), [("intermediate_ctc", 3), ("tone_error_rate", 1)])
def test_rows_with_a_plugin_share_the_jobs_that_it_has_no_part_in(example, trainings, tmp_path):
    plugins = [{"path": ROOT / f"examples/{example}.py", "weight": value, "marks": value} for value in (1, 2)]
    rows = [{"lang": "de", "name": f"idea{n}", "settings": {"plugin": plugin}} for n, plugin in enumerate(plugins)]
    counted = stages(pipeline(tmp_path, ["de", *rows]).jobs)
    assert (counted["vocab"], counted["train"], counted["evaluate"]) == (1, trainings, 3)
