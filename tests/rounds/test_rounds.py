import io
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from filelock import FileLock

from allograph.annotation import files
from allograph.annotation.tiers import Tier
from allograph.annotation.transcript import Segment, State, Transcript, Word
from allograph.cli import main
from allograph.core.storage import parse_yaml, read_jsonl, write_jsonl
from allograph.corpus.clips import Clip
from allograph.corpus.rows import Row
from allograph.project.git import git
from allograph.rounds import pipeline, update
from allograph.rounds.evidence import Change, Scored, is_worse
from allograph.rounds.folder import Folder, Line
from allograph.rounds.history import History
from tests import tiny
from tests.corpus.annotated import save
from tests.release.kept import unpack
from tests.reporting.shell import commit, start_repository
from tests.workspace import PREPARE, ROOT, Workspace


def tape(path, count, seed=0):
    """Write a long recording of tones, and return what is said in it."""
    rng, pause, sounds, said = random.Random(seed), np.zeros(16000, np.float32), [], []
    for _ in range(count):
        text = " ".join("".join(rng.choices(tiny.LETTERS, k=rng.randint(3, 4))) for _ in range(3))
        sounds += [pause, tiny.tones(text)]
        end = sum(map(len, sounds)) / 16000
        said.append(Segment(round(end - len(sounds[-1]) / 16000, 3), round(end, 3), text))
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.concatenate([*sounds, pause]), 16000)
    return said


def correct(path, said):
    def edit(document):
        drafts = [segment for segment in document.segments if segment.start < said[-1].end and segment.drafted_by]
        document.replace(drafts, said)

    files.change(path, edit)


def checked(path):
    return [segment[:3] for segment in files.read(path).segments if segment.state == State.CHECKED]


@pytest.fixture
def folder(tmp_path):
    """A tape of 60 sentences, of which a person has typed the first 30."""
    root = tmp_path / "Příběhy (2019)"
    said = tape(root / "story.wav", 60)
    files.create(root / "story.eaf", root / "story.wav", said[:30])
    return root, said


@pytest.fixture
def run(capsys, pretrained):
    def run(root, *flags, status=0, first=False):
        settings = [f"model={pretrained('whisper')}", "train.epochs=6", "train.precision=fp32"] if first else []
        flags = [*flags, *(["--lang", "qu"] if first else []), *(word for each in settings for word in ("-S", each))]
        assert main(["update", str(root), "--json", *flags]) == status
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def without_dvc(monkeypatch):
    """Run the stages in this process, and list each run's settings."""
    runs = []

    def reproduce(repository, output):
        runs.append(parse_yaml((repository / "params.yaml").read_text(), ""))
        with monkeypatch.context() as patch:
            patch.chdir(repository)
            Workspace(Path(), **runs[-1]).run(*PREPARE, "train")
        return True

    monkeypatch.setattr(pipeline, "reproduce", reproduce)
    return runs


@pytest.mark.slow
def test_a_round_is_a_commit_of_an_ordinary_repository_and_needs_no_git_identity(folder, run, monkeypatch, capsys):
    root, said = folder
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(root / "none"))
    result = run(root, first=True)
    assert (result["round"], result["kept"], result["redrafted"]) == (1, 30, 0)
    assert 20 <= result["trained_clips"] < 30 and result["added"] > 0
    assert checked(root / "story.eaf") == [segment[:3] for segment in said[:30]]
    assert result["next"][0]["start"] >= said[29].end
    repository = Path(result["repository"])
    assert git(repository, "log", "-1", "--format=%s") == "Round 1"
    assert git(repository, "status", "--porcelain") == ""
    assert git(repository, "grep", "-l", "-e", said[0].text, "-e", "story.wav", "--", ":!docs", check=False) == ""
    monkeypatch.chdir(repository)
    main(["runs"])
    assert git(repository, "log", "-1", "--format=%h") in capsys.readouterr().out


@pytest.mark.slow
def test_later_rounds_train_on_keep_every_correction_and_do_nothing_twice(folder, run, without_dvc, monkeypatch):
    root, said = folder
    first = run(root, first=True)
    before = (root / "story.eaf").read_bytes()
    idle = run(root)
    assert (idle["round"], idle["redrafted"], idle["added"], idle["model"]) == (None, 0, 0, first["model"])
    assert ((root / "story.eaf").read_bytes(), len(without_dvc)) == (before, 1)

    root = Path(shutil.move(root, root.with_name("moved")))
    correct(root / "story.eaf", said[30:45])
    tape(root / "later/new.wav", 3, seed=1)
    (root / "broken.wav").write_bytes(b"no sound")
    monkeypatch.setattr(update, "is_worse", lambda *_: False)
    second = run(root, status=1)
    assert list(second["failed"]) == [str(root / "broken.eaf")]
    assert without_dvc[-1]["train"]["start_from"] == "models/round-1"
    assert (second["kept"], second["replaced"]) == (45, True)
    assert second["redrafted"] > 0 and second["trained_clips"] > first["trained_clips"]
    assert second["change"]["minutes"] > 0
    assert checked(root / "story.eaf") == [segment[:3] for segment in said[:45]]
    assert {segment.state for segment in files.read(root / "later/new.eaf").segments} == {State.DRAFT}

    (root / "broken.wav").unlink()
    monkeypatch.setattr(update, "is_worse", lambda *_: True)
    third = run(root, "-S", "train.epochs=1")
    assert (third["round"], third["replaced"], third["model"], third["redrafted"]) == (3, False, second["model"], 0)
    assert "that one stays" in third["summary"][1] and "From round 1 to 2" in third["summary"][1]


def test_a_failed_run_names_its_cause_and_changes_nothing(folder, run, monkeypatch):
    def reproduce(repository, output):
        with open(output, "w", closefd=False) as log:
            log.write("Running stage 'train':\nTraining: 5 of 20 steps, about 01:05 left\nError: No room.\nERROR:\n")

    root, _ = folder
    before, steps = (root / "story.eaf").read_bytes(), []
    monkeypatch.setattr(pipeline, "reproduce", reproduce)
    monkeypatch.setattr("allograph.cli.update._as_json", lambda *step: steps.append(step))
    with pytest.raises(SystemExit, match=r"^Error: No room\.\nNothing of yours"):
        run(root, "--progress", first=True)
    assert steps == [("Learning", 0, None), ("Learning", 0.25, 65)]
    assert ((root / "story.eaf").read_bytes(), History.of(root).rounds) == (before, [])


def test_with_no_transcripts_a_published_model_drafts_if_it_can(tmp_path, run, pretrained):
    tape(tmp_path / "tapes/a.wav", 1)
    with pytest.raises(SystemExit, match="Transcribe about 5 minutes first"):
        run(tmp_path / "tapes", first=True)
    result = run(tmp_path / "tapes", "--lang", "en")
    assert (result["trained_clips"], Path(result["model"]).name) == (0, "round-0")
    assert files.read(tmp_path / "tapes/a.eaf").is_drafted


def test_a_line_keeps_its_split_when_it_is_corrected_moved_or_renamed(folder, tmp_path):
    root, said = folder
    first = Folder.read(root, "qu", [])
    first.divide([])
    splits = [line.split for line in first.lines]
    assert (splits.count("valid"), splits.count("test")) in [(3, 4), (3, 5)]
    write_jsonl(tmp_path / "first.jsonl", (line.record(tmp_path) for line in first.lines))

    (root / "story.eaf").unlink()
    edited = [segment._replace(start=segment.start + 0.1, text=f"{segment.text} a") for segment in said[5:30]]
    files.create(root / "story.eaf", root / "story.wav", [*edited, *said[30:]])
    second = Folder.read(root, "qu", [])
    second.divide([tmp_path / "first.jsonl"])
    assert [line.split for line in second.lines[:25]] == splits[5:]
    assert {line.split for line in second.lines[25:]} == {"train", "valid", "test"}

    (root / "story.eaf").unlink()
    files.create(root / "tale.eaf", (root / "story.wav").rename(root / "tale.wav"), said[3:30])
    third = Folder.read(root, "qu", [])
    third.divide([tmp_path / "first.jsonl"])
    assert [(line.split, line.is_new) for line in third.lines] == [(split, False) for split in splits[3:]]
    assert next(read_jsonl(tmp_path / "first.jsonl"))["path"] == f"{root.name}/story.wav"


def test_a_recording_with_a_text_file_or_behind_a_link_is_not_drafted(tmp_path):
    for name in ("own/typed.wav", "own/new.wav", "elsewhere/a.wav"):
        tape(tmp_path / name, 1)
    (tmp_path / "own/typed.txt").write_text("abc de")
    (tmp_path / "own/link").symlink_to(tmp_path / "elsewhere")
    folder = Folder.read(tmp_path / "own", "qu", [])
    assert [target.path.name for target in folder.targets] == ["new.eaf"]
    assert [line.row.text for line in folder.lines] == ["abc de"]
    assert "leads out of" in folder.failed[tmp_path / "own/link/a.eaf"]


def read(root, *tiers):
    folder = Folder.read(root, "qu", tiers)
    return folder, sorted(line.row.text for line in folder.lines)


def test_the_lines_that_are_held_out_are_no_shorter_than_the_rest(tmp_path):
    rng = random.Random(0)
    lines = [Line(tmp_path, Row("a", n, None, "a", str(n)), rng.choice([1, 1, 2, 12])) for n in range(1000)]
    Folder(tmp_path, lines=lines).divide([])
    held_out = [line.seconds for line in lines if line.split != "train"]
    assert np.mean(held_out) == pytest.approx(np.mean([line.seconds for line in lines]), rel=0.15)


def test_overlapping_lines_and_those_missing_from_a_round_keep_their_splits(tmp_path):
    tape(tmp_path / "a.wav", 20)
    turns = {"tx@A": [(2 * n, 2 * n + 2, f"la {'a' * n}") for n in range(20)]}
    save(tmp_path / "a.eaf", turns | {"tx@B": [(2 * n + 0.5, 2 * n + 1.5, f"ki {'b' * n}") for n in range(20)]})
    first, second = read(tmp_path)[0], read(tmp_path)[0]
    first.divide([])
    manifests = [tmp_path / ".rounds/1.jsonl", tmp_path / ".rounds/2.jsonl"]
    write_jsonl(manifests[0], (line.record(manifests[0].parent) for line in first.lines))
    write_jsonl(manifests[1], [])
    second.divide(manifests)
    assert [(line.split, line.is_new) for line in second.lines] == [(line.split, False) for line in first.lines]


def test_a_tier_that_is_the_transcript_only_in_one_file_is_read_only_there(tmp_path):
    for name in "abc":
        tape(tmp_path / f"{name}.wav", 1)
    save(tmp_path / "a.TextGrid", {"Kichwa": [(0, 1, "ari")], "text": [(0, 1, "yes")]})
    save(tmp_path / "b.TextGrid", {"text": [(0, 1, "mana")]})
    save(tmp_path / "c.eaf", {"transcription": [(0, 1, "")]})
    folder, texts = read(tmp_path, "Kichwa")
    assert (texts, folder.warnings, len(folder.targets)) == (["ari", "mana"], [], 3)
    assert 'No file has the tier "kichua"' in read(tmp_path, "Kichwa", "kichua")[0].warnings[0]


@pytest.mark.parametrize("name", ["A_phrase-txt-qvi", "Rosa"])
@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
def test_a_line_that_is_given_to_a_new_speaker_stays_in_the_chosen_transcript(tmp_path, name, suffix):
    tape(tmp_path / "a.wav", 2)
    other = "A_phrase-txt-es" if "_" in name else "Spanish"
    tiers = {name: [(0, 1, "ari"), (2, 3, "mana")], other: [(0, 1, "si")]}
    path = save(tmp_path / f"a{suffix}", tiers)

    def edit(document):
        old = next(segment for segment in document.segments if segment.text == "mana")
        document.replace([old], [old._replace(speaker="Ana")])

    files.change(path, edit, [name])
    assert read(tmp_path, name)[1] == ["ari", "mana"]
    assert read(tmp_path, other)[1] == ["si"]


def test_a_broken_file_or_a_missing_recording_stops_nothing_else(tmp_path):
    for name in ("good", "broken"):
        tape(tmp_path / f"{name}.wav", 1)
    (tmp_path / "broken.eaf").write_text("<ANNOTATION_DOCUMENT")
    save(tmp_path / "good.TextGrid", {"tx": [(0, 1, "ari")]})
    save(tmp_path / "lost.TextGrid", {"tx": [(0, 1, "mana")]})
    folder, texts = read(tmp_path)
    assert (texts, [target.path.name for target in folder.targets]) == (["ari"], ["good.TextGrid"])
    assert sorted(path.name for path in folder.failed) == ["broken.eaf", "lost.TextGrid"]


def test_a_recording_is_drafted_once_in_its_best_format_and_never_in_a_read_only_file(tmp_path):
    for name in ("new.wav", "new.mp3", "typed.wav", "typed.mp3", "done.wav"):
        tape(tmp_path / name, 1)
    (tmp_path / "typed.txt").write_text("abc de")
    save(tmp_path / "done.eaf", {"tx": [(0, 1, "ari")]}).chmod(0o444)
    folder, texts = read(tmp_path)
    assert (texts, [target.audio.name for target in folder.targets]) == (["abc de", "ari"], ["new.wav"])
    assert "1 read-only file" in folder.warnings[0]


def test_with_nothing_new_nothing_is_learnt_or_listened_to(folder, run, monkeypatch):
    root, said = folder
    heard, words = [], []
    files.create(root / "other.eaf", root / "other.wav", tape(root / "other.wav", 2))

    def learn(history, folder, this, *_):
        manifest = history.repository / this.manifest
        write_jsonl(manifest, (line.record(manifest.parent) for line in folder.lines))
        history.rounds, history.best = [*history.rounds, this], 1

    def streams(recordings, lang, what):
        heard.append(what)
        return [Transcript(1, [Segment.of(*word[1:3], [word]) for word in words]) for _ in recordings]

    monkeypatch.setattr(update, "_learn", learn)
    monkeypatch.setattr(update, "_transcriber", lambda *_: SimpleNamespace(streams=streams, voices=None))
    monkeypatch.setattr("allograph.inference.drafting.Drafter._spelling", ("qu", "", ""))
    monkeypatch.setattr("allograph.inference.drafting.Drafter._to_native", str)
    assert [run(root, "--lang", "qu")["kept"] for _ in range(2)] == [32, 32]
    assert heard == ["Transcribing other.wav", "Transcribing story.wav"]

    (root / "other.wav").rename(root / ".away")
    assert list(run(root, status=1)["failed"]) == [str(root / "other.eaf")]
    (root / ".away").rename(root / "other.wav")
    run(root)
    assert len(History.of(root).rounds) == 1

    files.change(root / "story.eaf", lambda document: document.replace([], said[30:31]))
    words.append(Word("abc", *said[40][:2], 1))
    assert run(root)["added"] == 1
    assert len(History.of(root).rounds) == 2


def test_unclear_tiers_are_asked_about_once(tmp_path, run, monkeypatch):
    root = tmp_path / "tapes"
    said = tape(root / "a.wav", 3)
    document = files.blank(root / "a.eaf", root / "a.wav")
    document.tiers = [Tier(name, [s._replace(tier=name) for s in said], is_changed=True) for name in ("one", "two")]
    (root / "a.eaf").write_bytes(files.FORMATS[".eaf"].write(document))
    with pytest.raises(SystemExit, match=r"(?s)2\. two.*--tier NAME"):
        run(root, first=True)
    monkeypatch.setattr(sys, "stdin", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})("7\n2\n"))
    for _ in range(2):
        with pytest.raises(SystemExit, match="seconds in 3 lines are transcribed"):
            run(root, first=True)
    assert History.of(root).tiers == ["two"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "--lang qu"), (["--lang=qu", "-S", "train.epoch=2"], "epochs"), (["-S", "corpus=x"], "the folder itself")],
)
def test_a_wrong_choice_is_refused_and_not_remembered(folder, run, flags, message):
    with pytest.raises(SystemExit, match=message):
        run(folder[0], *flags)
    assert History.of(folder[0]) == History(folder[0])


def test_the_repository_of_an_earlier_version_is_upgraded_and_committed(tmp_path):
    start_repository(repository := unpack("repository", tmp_path / "repository", "39a957f"))
    commit(repository)
    pipeline.prepare(repository)
    assert git(repository, "log", "-1", "--format=%s") == "Upgrade allograph"
    assert git(repository, "status", "--porcelain") == ""


def test_a_round_waits_for_the_pipeline_of_one_that_was_killed(tmp_path):
    pipeline.prepare(repository := tmp_path / "repository")
    script = "import time; print(flush=True); time.sleep(1); open('ended', 'w')"
    with subprocess.Popen([sys.executable, "-c", script, "repro"], cwd=repository, stdout=subprocess.PIPE) as left:
        left.stdout.readline()
        pipeline.prepare(repository)
        assert (repository / "ended").exists()


def test_a_second_round_at_once_is_refused(folder, run):
    with FileLock(folder[0] / ".allograph/update.lock"), pytest.raises(SystemExit, match="Another `allograph update`"):
        run(folder[0], first=True)


def scored(name, split, texts):
    clips = (Clip(str(number), split, "", seconds=3.0, reference="abcd efgh") for number in range(len(texts)))
    return Scored(name, dict(zip(clips, texts, strict=True)))


def test_texts_corrected_from_the_old_models_drafts_do_not_decide_against_the_new_one():
    old = scored("old", "valid", ["abcd efgh"] * 10 + ["abxx efgh"] * 5)
    new = scored("new", "valid", ["abcx efgh"] * 15)
    assert is_worse(new, old, lambda clip: None)
    assert not is_worse(new, old, lambda clip: "old" if int(clip.id) < 10 else None)
    assert not is_worse(new, old, lambda clip: "old")
    assert is_worse(scored("new", "valid", ["x"] * 15), old, lambda clip: "old")


def test_a_gain_is_measured_only_on_clips_that_neither_model_trained_on_or_was_chosen_on():
    old, new = scored("old", "test", ["x efgh"] * 20 + ["x"] * 9), scored("new", "test", ["abcd efgh"] * 20)
    assert Change.of(old, new) == Change(0.5, 0.0, 1.0, True, 4 / 9, 0.0)
    assert not Change.of(old, scored("new", "test", ["abcd efgh"] * 2)).is_clear
    assert Change.of(scored("old", "valid", ["x"]), scored("new", "valid", ["x"])) is None
