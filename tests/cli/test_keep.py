import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from allograph.cli import main
from tests.workspace import ROOT

MODEL = ROOT / "tests/saved_models/format-1/probe"


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(MODEL, tmp_path / "data/model").parents[1])


def kept():
    return sorted(path.name for path in Path("models").iterdir())


def test_a_full_disk_gives_a_message_and_leaves_nothing(monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, "No space left on device", source, None, target)

    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(SystemExit, match="The disk is full"):
        main(["keep", "monday"])
    assert kept() == []


def test_what_a_killed_run_left_goes_and_only_the_models_own_files_are_copied(capsys):
    Path("models/.keeping/encoder").mkdir(parents=True)
    Path("data/model/speakers.json").write_text("{}")
    assert main(["keep", "pondělí"]) == 0
    assert kept() == ["pondělí"]
    assert not Path("models/pondělí/speakers.json").exists()
    assert """-S 'train.start_from="models/pondělí"'""" in capsys.readouterr().err


def test_of_two_at_once_one_keeps_and_the_other_says_why_not():
    with ThreadPoolExecutor(2) as pool:
        errors = [run.exception() for run in [pool.submit(main, ["keep", "monday"]) for _ in range(2)]]
    assert sorted("exists already" in str(error) for error in errors) == [False, True]
    assert kept() == ["monday"]
