"""`allograph init --upgrade`, on repositories as each release wrote them."""

import hashlib
import json
from pathlib import Path

import pytest

from allograph.cli import main
from allograph.core.errors import UserError
from allograph.core.migrations import remove_superseded_outputs
from allograph.core.stages import dvc_yaml, require_current
from allograph.core.storage import parse_yaml, read_yaml, write_bytes
from allograph.project import upgrade
from allograph.project.repository import repository_files
from allograph.settings.params import read_params
from tests.release.kept import RELEASES, unpack
from tests.reporting.shell import commit, shell, start_repository

in_one_release = pytest.mark.parametrize("release", ["39a957f"], indirect=True)


@pytest.fixture(autouse=True, params=RELEASES)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("repository", tmp_path / "released", request.param))
    start_repository(".")
    commit()
    return request.param


def append(name, text):
    Path(name).write_bytes(Path(name).read_bytes() + text.encode())


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new, 1))


def test_what_nobody_edited_becomes_what_init_writes_now(capsys):
    with pytest.raises(UserError, match="Run `allograph init --upgrade`"):
        require_current(Path("dvc.yaml"))
    Path("README.md").write_bytes(Path("README.md").read_bytes().replace(b"\n", b"\r\n"))
    assert main(["init", "--upgrade"]) == 0
    assert capsys.readouterr().out == ""
    assert [name for name, content in repository_files().items() if Path(name).read_bytes() != content] == []
    assert not Path("corpora/extra-text.txt").exists()
    assert {line[:2].strip() for line in shell("git", "status", "--porcelain").splitlines()} <= {"A", "M", "D"}
    commit()
    assert main(["init", "--upgrade"]) == 0
    assert "Nothing to update" in capsys.readouterr().err


def test_what_the_user_edited_or_deleted_stays_so_and_the_difference_is_shown(capsys):
    edited = ("docs/settings.md", "requirements.txt", "stages/train.py")
    for name in edited:
        append(name, "# mine\n")
    Path("docs/study.md").unlink()
    before = {name: Path(name).read_bytes() for name in edited}
    for _ in range(2):
        assert main(["init", "--upgrade", "."]) == 0
        assert "+++ b/docs/settings.md" in (shown := capsys.readouterr().out)
        assert "+++ b/stages/train.py" in shown
    assert {name: Path(name).read_bytes() for name in edited} == before
    assert not Path("docs/study.md").exists()
    assert not {*edited} & {*shell("git", "diff", "--cached", "--name-only").split()}


def test_edits_to_the_settings_the_pipeline_and_the_rules_are_carried_over(release):
    edit("params.yaml", "lang: en", "lang: cs  # Czech")
    edit("dvc.yaml", "cmd: python -m stages.train", "cmd: nice python -m stages.train")
    edit("dvc.yaml", "outs: [data/eval]", "outs: [data/eval, attention.png]")
    edit("dvc.yaml", "\nplots:\n", "\n  # My table.\n  table: {cmd: make table, deps: [data/eval]}\nplots:\n")
    for name in (".gitignore", ".dvcignore"):
        append(name, "*.log\n")
    previous = Path("dvc.yaml").read_bytes()
    assert main(["init", "--upgrade"]) == 0

    expected = parse_yaml(dvc_yaml(), "")["stages"]
    expected["train"]["cmd"] = "nice python -m stages.train"
    expected["evaluate"]["outs"].append("attention.png")
    assert read_yaml(Path("dvc.yaml"))["stages"] == expected | {"table": {"cmd": "make table", "deps": ["data/eval"]}}
    assert previous in [path.read_bytes() for path in Path(".dvc/tmp").rglob("dvc.yaml")]
    params = read_params(Path("params.yaml"))
    assert (params.lang, params.report.transcripts) == ("cs", "auto")
    assert "# Czech" in Path("params.yaml").read_text()
    assert Path(".dvcignore").read_text().split() == ["__pycache__", "*.log"]
    assert shell("git", "check-ignore", "recordings/a", "a.log").split() == ["recordings/a", "a.log"]
    assert shell("git", "check-ignore", "-v", "a.wav").startswith(".gitignore:")
    assert "/recordings/*\n" not in Path(".gitignore").read_text()


def test_a_killed_upgrade_is_finished_and_staged_by_the_next(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(upgrade, "make_safe", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(SystemExit):
            main(["init", "--upgrade"])
    assert main(["init", "--upgrade"]) == 0
    assert shell("git", "ls-files", "--modified", "--deleted", "--others", "--exclude-standard") == ""


@in_one_release
def test_a_later_upgrade_goes_by_what_this_one_wrote(monkeypatch):
    main(["init", "--upgrade"])
    append("Makefile", "# mine\n")
    later = repository_files() | {"Makefile": b"later", "README.md": b"later"}
    monkeypatch.setattr(upgrade, "repository_files", lambda _: later)
    main(["init", "--upgrade"])
    assert Path("README.md").read_bytes() == b"later"
    assert Path("Makefile").read_bytes().endswith(b"# mine\n")


@in_one_release
def test_what_an_earlier_run_stored_in_a_folder_goes_and_the_users_files_there_stay():
    stored = {"clips/a.wav": b"clip", "clips/edited.wav": b"clip", "old/b.wav": b"clip"}
    for name, content in (stored | {"clips/edited.wav": b"mine", "clips/a.eaf": b"mine"}).items():
        write_bytes(Path("data/corpus", name), content)
    listing = [{"relpath": name, "md5": hashlib.md5(content).hexdigest()} for name, content in stored.items()]
    write_bytes(Path(".dvc/cache/files/md5/ab/cd.dir"), json.dumps(listing).encode())
    Path("dvc.lock").write_text("stages: {download: {outs: [{path: data/corpus, md5: abcd.dir}]}}")
    remove_superseded_outputs("download")
    assert sorted(path.name for path in Path("data/corpus").rglob("*")) == ["a.eaf", "clips", "edited.wav"]


def test_each_form_points_to_the_other(tmp_path):
    with pytest.raises(SystemExit, match="add --upgrade"):
        main(["init", "."])
    with pytest.raises(SystemExit, match="not a repository that `allograph init` made"):
        main(["init", "--upgrade", str(tmp_path)])


@in_one_release
def test_the_users_sentences_move_to_where_git_does_not_see_them():
    append("corpora/extra-text.txt", "a private sentence\n")
    edit("params.yaml", "lm_text: null", "lm_text: corpora/extra-text.txt")
    write_bytes(Path("recordings/extra-text.txt"), b"another file")
    assert main(["init", "--upgrade"]) == 0
    assert Path(read_params(Path("params.yaml")).train.lm_text).read_text().endswith("a private sentence\n")
    assert Path("recordings/extra-text.txt").read_text() == "another file"
    shell("git", "add", "-A")
    assert "extra-text" not in shell("git", "ls-files")
