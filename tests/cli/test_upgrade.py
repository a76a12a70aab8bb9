"""`allograph init --upgrade`, on a repository as the first release wrote it."""

from pathlib import Path

import pytest

from allograph.cli import init, main
from allograph.cli.init_files import repository_files
from tests.release.kept import unpack
from tests.reporting.shell import commit, shell, start_repository


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("repository", tmp_path / "released"))
    start_repository(".")
    commit()


def append(name, text):
    Path(name).write_bytes(Path(name).read_bytes() + text.encode())


def test_what_nobody_edited_becomes_what_init_writes_now(capsys):
    Path("README.md").write_bytes(Path("README.md").read_bytes().replace(b"\n", b"\r\n"))
    assert main(["init", "--upgrade"]) == 0
    assert capsys.readouterr().out == ""
    assert [name for name, content in repository_files().items() if Path(name).read_bytes() != content] == []
    assert not Path("docs/figures.md").exists()
    assert {line[:2].strip() for line in shell("git", "status", "--porcelain").splitlines()} == {"A", "M", "D"}
    commit()
    assert main(["init", "--upgrade"]) == 0
    assert "Nothing to update" in capsys.readouterr().err


def test_what_the_user_edited_or_deleted_stays_so_and_the_difference_is_shown(capsys):
    for name in ("dvc.yaml", "docs/figures.md", ".gitignore", "requirements.txt"):
        append(name, "# mine\n")
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("lang: en", "lang: cs"))
    Path("docs/study.md").unlink()
    Path("dvc.lock").write_text("schema: '2.0'\nstages: {}\n")
    edited = {name: Path(name).read_bytes() for name in shell("git", "ls-files", "-mo").split() if Path(name).exists()}
    for _ in range(2):
        assert main(["init", "--upgrade", "."]) == 0
        shown = capsys.readouterr().out
        assert "\n+  sources:\n" in shown
        assert "\n+  start_from: null\n" in shown
        assert "lang: cs" not in shown
        assert "a/corpora/extra-text.txt" not in shown
    assert {name: Path(name).read_bytes() for name in edited} == edited
    assert not Path("docs/study.md").exists()
    assert not edited.keys() & shell("git", "diff", "--cached", "--name-only").split()
    shell("git", "check-ignore", "recordings/a.wav")


def test_a_later_upgrade_goes_by_what_this_one_wrote(monkeypatch):
    main(["init", "--upgrade"])
    append("Makefile", "# mine\n")
    later = repository_files() | {"Makefile": b"later", "README.md": b"later"}
    monkeypatch.setattr(init, "repository_files", lambda: later)
    main(["init", "--upgrade"])
    assert Path("README.md").read_bytes() == b"later"
    assert Path("Makefile").read_bytes().endswith(b"# mine\n")


def test_each_form_points_to_the_other(tmp_path):
    with pytest.raises(SystemExit, match="add --upgrade"):
        main(["init", "."])
    with pytest.raises(SystemExit, match="not a repository that `allograph init` made"):
        main(["init", "--upgrade", str(tmp_path)])
