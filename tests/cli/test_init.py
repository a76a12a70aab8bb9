"""`allograph init`. tests/pipeline runs such a repository from a wheel."""

import json
import os
import posixpath
import re
from types import SimpleNamespace

import pytest

from allograph.cli import main
from allograph.core.storage import write_text
from allograph.project.repository import commit_run, repository_files
from tests.reporting.shell import commit, shell, start_repository
from tests.workspace import ROOT

PAGE = r"docs/[\w-]+\.md"


def test_a_wheel_travels_with_the_repository_and_all_is_committed_without_a_git_identity(tmp_path, monkeypatch):
    wheel, folder = tmp_path / "allograph-1-py3-none-any.whl", tmp_path / "my research"
    wheel.write_bytes(b"wheel")
    installed = SimpleNamespace(read_text=lambda _: json.dumps({"url": wheel.as_uri()}))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: installed)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    assert main(["init", str(folder)]) == 0
    assert (folder / (folder / "requirements.txt").read_text().split()[0]).read_bytes() == b"wheel"
    (folder / "params.yaml").write_text("lang: cs")
    (folder / "notes.txt").write_text("private")
    commit_run(folder, "A round")
    assert shell("git", "status", "--porcelain", cwd=folder) == "?? notes.txt"
    assert str(tmp_path) not in shell("git", "log", "-p", cwd=folder)


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (
            {"url": "https://example.invalid/a", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "allograph @ git+https://example.invalid/a@abc",
        ),
        ({"url": "https://example.invalid/a.whl"}, "allograph @ https://example.invalid/a.whl"),
        ({"url": "file:///home/me/gone.whl"}, "# Add the wheel"),
        ({"url": "file:///home/me/clone", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, "# Add the wheel"),
    ],
)
def test_the_requirements_name_only_what_another_machine_can_reach(origin, line, monkeypatch):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: installed)
    requirements = repository_files()["requirements.txt"].decode()
    assert requirements.startswith(line)
    assert "/home/me" not in requirements


def test_the_manual_that_is_copied_has_no_broken_link_and_speaks_of_nothing_that_stays_behind():
    files = {name: content.decode(errors="replace") for name, content in repository_files().items()}
    pages = {name: text for name, text in files.items() if name.endswith((".md", ".yml"))}
    assert broken_links(pages, files) == []
    assert re.findall(r"make (?:test|quick|bench|generated)|benchmarks[./]", "".join(pages.values())) == []


def test_the_readme_lists_every_page_and_no_page_or_message_points_to_what_is_gone():
    def read(*patterns):
        paths = (path for pattern in patterns for path in ROOT.glob(pattern))
        return {path.relative_to(ROOT).as_posix(): path.read_text("utf-8", "replace") for path in paths}

    pages = read("*.md", "docs/*.md")
    assert broken_links(pages, pages | read("LICENSE", "*.cff", "docs/*.png", "reports/studies/*/*.md")) == []
    manual = set(read("docs/*.md"))
    assert set(re.findall(PAGE, pages["README.md"])) == manual
    assert set(re.findall(PAGE, "".join(read("allograph/**/*.py", "corpora/*.yaml").values()))) <= manual


def broken_links(pages, files):
    faults = []
    for name, text in pages.items():
        for path, place in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), path)) if path else name
            headings = re.findall("^#+ (.*)", files.get(target, ""), re.MULTILINE)
            if target not in files or place not in ["", *map(anchor, headings)]:
                faults.append((name, f"{path}#{place}"))
    return faults


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def test_line_endings_survive_a_checkout_on_windows(tmp_path):
    (tmp_path / "origin").mkdir()
    files = {".gitattributes": repository_files()[".gitattributes"], "a.py": b"1\n2\n", "b.tsv": b"1\r\n2\r\n"}
    for name, content in files.items():
        (tmp_path / "origin" / name).write_bytes(content)
    start_repository(tmp_path / "origin")
    shell("git", "config", "core.autocrlf", "true", cwd=tmp_path / "origin")
    commit(tmp_path / "origin")
    shell("git", "clone", "-q", "-c", "core.autocrlf=true", "origin", "clone", cwd=tmp_path)
    assert {name: (tmp_path / "clone" / name).read_bytes() for name in files} == files


def test_a_users_files_are_neither_changed_nor_committed(tmp_path):
    own = {"README.md": "mine", ".gitignore": "*.log", "notes.txt": "private", "data/a.wav": "audio"}
    (tmp_path / "data").mkdir()
    for name, text in own.items():
        (tmp_path / name).write_text(text)
    assert main(["init", str(tmp_path)]) == main(["init", str(tmp_path)]) == 0
    assert {name: (tmp_path / name).read_text() for name in own} == own
    tracked = shell("git", "ls-files", cwd=tmp_path).split()
    assert "dvc.yaml" in tracked
    assert not own.keys() & tracked
    assert "data" not in shell("git", "status", "--porcelain", cwd=tmp_path)


@pytest.mark.parametrize("name", ["params.yaml", "data/model/config.json"])
def test_a_users_own_pipeline_or_a_namesake_of_an_output_stops_it_before_anything_is_written(name, tmp_path):
    write_text(tmp_path / name, "mine: 1")
    with pytest.raises(SystemExit, match=name):
        main(["init", str(tmp_path)])
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]
