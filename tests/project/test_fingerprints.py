import os
import shutil
from pathlib import Path

import pytest

from allograph.core.stages import STAGES
from allograph.project import contents
from allograph.project.fingerprints import changed_in_git, stage_code
from allograph.settings.params import Params
from tests.project.kit import git, put, start, watch

pytestmark = pytest.mark.usefixtures("repository")

TABLE = "path\ttext\n{0}a.wav\thello there\n{0}b.wav\tgood night\n"


def corpus_of(kind):
    """The `corpus` setting, and every file that an edit must be seen in."""
    audio = [put("recordings/tapes/a.wav", "aaaa"), put("recordings/tapes/b.wav", "bbbb")]
    if kind == "manifest":
        return "recordings/lists/m.tsv", [put("recordings/lists/m.tsv", TABLE.format("../tapes/")), *audio]
    if kind == "folder with audio elsewhere":
        return "recordings/lists", [put("recordings/lists/manifest.tsv", TABLE.format("../tapes/")), *audio]
    if kind == "link":
        table = put("recordings/linked/manifest.tsv", TABLE.format("clips/"))
        Path("recordings/linked/clips").symlink_to("../tapes")
        return "recordings/linked", [table, *audio]
    if kind == "kaldi":
        listed = put("recordings/kaldi/wav.scp", "".join(f"{path.stem} {path.absolute()}\n" for path in audio))
        return str(listed), [put("recordings/kaldi/text", "a hello there\nb good night\n"), *audio]
    texts = [put("recordings/tapes/a.txt", "hello there"), put("recordings/tapes/b.txt", "good night")]
    card = put("corpora/mine.yaml", "sources:\n  - path: ../recordings/tapes\n    align_with: ../models/monday\n")
    return str(card), [*texts, *audio, put("models/monday/head.safetensors")]


KINDS = ["manifest", "folder with audio elsewhere", "link", "kaldi", "card"]


@pytest.fixture(autouse=True)
def every_digest_is_remembered(monkeypatch):
    monkeypatch.setattr(contents, "_SETTLED_NANOSECONDS", -(10**9))


@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_is_seen_even_at_the_same_size_and_time_and_only_download_is_told(kind):
    corpus, files = corpus_of(kind)
    before = watch(corpus=corpus)
    for file in files:
        content, status = file.read_bytes(), file.stat()
        file.write_bytes(content[:-2] + b"x" + content[-1:])
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        after = watch(corpus=corpus)
        assert [stage for stage in before if after[stage] != before[stage]] == ["download"], file
        file.write_bytes(content)
        assert watch(corpus=corpus) == before
    Path("recordings/tapes/b.wav").rename("b.wav")
    assert watch(corpus=corpus) != before
    Path("b.wav").rename("recordings/tapes/b.wav")
    assert watch(corpus=corpus) == before
    assert not any(word in str(before) for word in ("tapes", "a.wav", "hello", "recordings"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("brought", ["all", "no audio", "nothing"])
def test_a_second_clone_has_the_same_fingerprints(kind, brought, repository, monkeypatch, capsys):
    corpus, _ = corpus_of(kind)
    before = watch(corpus=corpus)
    start(repository.with_name("clone"), monkeypatch)
    for name in ["corpora", "fingerprints"] + ["recordings", "models"] * (brought != "nothing"):
        if (repository / name).exists():
            without = shutil.ignore_patterns(*["*.wav"] * (brought == "no audio"))
            shutil.copytree(repository / name, name, True, without, shutil.copyfile, dirs_exist_ok=True)
    shutil.rmtree(repository)
    if brought == "all":
        shutil.rmtree("fingerprints")
    assert watch(corpus=corpus) == before
    assert ("recorded fingerprint" in capsys.readouterr().err) == (brought != "all")


@pytest.mark.parametrize(
    ("stage", "setting"),
    [("train", f"train.{key}") for key in ("start_from", "teacher", "noise", "lm_text", "config_from")]
    + [("train", "model"), ("download", "data.frozen")],
)
def test_each_stage_is_told_of_its_own_inputs_alone(stage, setting):
    section, _, key = setting.rpartition(".")
    is_file = key in ("lm_text", "frozen")
    settings = {section: {key: "models/a"}} if section else {key: "models/a"}
    usual = watch()
    put("models/a" if is_file else "models/a/weights", "1")
    before = watch(**settings)
    put("models/a" if is_file else "models/a/weights", "2")
    after = watch(**settings)
    assert [name for name in before if after[name] != before[name]] == [stage]
    assert watch() == usual


def test_the_aligners_code_is_watched_only_where_a_card_aligns():
    codes = [stage_code(STAGES["download"], Params(corpus=corpus)) for corpus in (corpus_of("card")[0], "recordings")]
    assert [any("models" in file.parts for file in code) for code in codes] == [True, False]


def test_an_edited_script_and_what_it_imports_beside_it_rerun_that_stage_alone():
    put("stages/train.py", "from . import tricks\nimport helpers.noise\n")
    put("stages/tricks.py", "")
    put("helpers/noise.py", "")
    before = watch()
    for name in ("stages/tricks.py", "helpers/noise.py"):
        put(name, "LOUDER = 2")
        after = watch()
        assert [stage for stage in before if after[stage] != before[stage]] == ["train"]
        before = after


def test_what_was_deleted_or_is_no_longer_listed_does_not_count_as_absent(capsys):
    card, files = corpus_of("card")
    corpus_of("manifest")
    put(card, "path: ../recordings/lists/m.tsv")
    watch(corpus=card)
    put(card, "path: ../recordings/tapes")
    before = watch(corpus=card)
    for text in files[:2]:
        text.unlink()
    assert watch(corpus=card) != before
    assert "recorded fingerprint" not in capsys.readouterr().err


@pytest.mark.parametrize("deleted", ["recordings/second", "recordings/second/b.wav", "recordings/all.yaml"])
def test_a_source_that_is_deleted_from_this_clone_does_not_stay_in_use(deleted, capsys):
    for name in ("first/a.wav", "first/a.txt", "second/b.wav", "second/b.txt"):
        put(f"recordings/{name}")
    card = str(put("recordings/all.yaml", "sources:\n  - path: first\n  - path: second\n"))
    before = watch(corpus=card)
    Path(deleted).rename("aside")
    assert watch(corpus=card)["download"] != before["download"]
    assert "recorded fingerprint" not in capsys.readouterr().err
    Path("aside").rename(deleted)
    assert watch(corpus=card) == before


def test_of_a_huge_corpus_only_edited_recordings_are_read_and_no_file_twice(monkeypatch):
    corpus, (_, edited, _) = corpus_of("link")
    read, real = [], contents.file_digest
    monkeypatch.setattr(contents, "file_digest", lambda path: read.append(path.name) or real(path))
    monkeypatch.setattr(contents, "MOST_RECORDINGS_HASHED", 1)
    before, status = watch(corpus=corpus), edited.stat()
    assert watch(corpus=corpus) == before
    put(edited, "same")
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert watch(corpus=corpus) == watch(corpus=corpus) != before
    assert read == ["manifest.tsv", "a.wav"]


def test_a_temporary_experiment_finds_what_git_does_not_hold(repository, monkeypatch):
    corpus_of("manifest")
    put("lists/m.tsv", TABLE.format("../recordings/tapes/"))
    put("corpora/mine.yaml", "path: ../recordings/lists/m.tsv\n")
    corpora = ["recordings/lists/m.tsv", "lists/m.tsv", "corpora/mine.yaml"]
    before = [watch(corpus=corpus) for corpus in corpora]
    copy = repository.with_name("copy")
    shutil.copytree(repository, copy, ignore=shutil.ignore_patterns("recordings", "fingerprints"))
    monkeypatch.chdir(copy)
    monkeypatch.setenv("DVC_ROOT", str(repository))
    assert [watch(corpus=corpus) for corpus in corpora] == before


def test_a_revision_shows_that_its_card_or_corpus_is_not_the_one_that_ran():
    def changed(corpus):
        def files(path):
            return git("ls-files", "--", path).splitlines()

        params = {"corpus": corpus}
        return list(changed_in_git(params, lambda name: Path(name).read_bytes(), files))

    files = [put("small/a.wav"), put("small/a.txt"), put("small/.gitkeep"), put("corpora/c.yaml", "path: ../small")]
    git("add", "-Af")
    for corpus, file in [("small", files[0]), ("small", files[1]), ("corpora/c.yaml", files[3])]:
        watch(corpus=corpus)
        assert changed(corpus) == []
        file.write_bytes(file.read_bytes() + b"\n")
        assert changed(corpus) == [corpus]


@pytest.mark.parametrize("corpus", ["~nobody-here/x", "nowhere"])
def test_a_corpus_that_is_not_there_is_left_for_download_to_explain(corpus, capsys):
    assert watch(corpus=corpus)["download"].keys() == {"format", "code"}
    assert capsys.readouterr().err == ""
