import json
import shutil
from pathlib import Path

import pytest

from allograph.audio.files import read_audio
from allograph.cli import main
from allograph.core.errors import UserError
from allograph.settings.params import read_params
from allograph.settings.run import Paths, Run
from stages import download
from tests.corpus.kit import take, texts, write
from tests.corpus.speechlike import corpus, save, tape, utterance

MINE = Path("mine")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("params.yaml"), "corpus: mine")


def downloaded():
    download.main(Run(read_params(Path("params.yaml")), Paths()))
    return {path.name: path.read_bytes() for path in Paths.corpus.glob("*.json*")}


def held_out(gathered):
    return {clip.text: clip.split for clip in gathered.clips if clip.role.held_out}


@pytest.fixture
def pinned():
    before = held_out(take(corpus(MINE, range(30))))
    assert main(["freeze"]) == 0
    return before


def test_new_material_only_joins_train_unless_it_is_a_copy(pinned):
    corpus(MINE, range(60), speaker=lambda n: f"s{n % 30 // 3 if n < 40 else n}")
    assert held_out(take(MINE, frozen=None)).items() > pinned.items()
    copied = next(text for text, split in pinned.items() if split == "test").split()[1]
    corpus(Path("more"), [int(copied), *range(70, 80)])
    grown = take(write(Path("card.yaml"), "sources: [mine, more]"), seed=5)
    assert held_out(grown) == pinned and len(grown.clips) == 70
    assert grown.summary["dropped"] == {"audio is in valid or test": 1}


def test_a_corpus_own_splits_are_not_called_carved_when_a_source_joins_them():
    corpus(MINE, range(9), split=lambda n: ("train", "valid", "test")[n // 3])
    assert main(["freeze"]) == 0
    corpus(Path("more"), range(20, 40))
    grown = take(write(Path("card.yaml"), "sources: [mine, more]"))
    assert [grown.summary["splits"][split]["origin"] for split in ("valid", "test")] == ["given", "given"]


def test_the_file_holds_no_text_or_names(pinned):
    values = {
        value for pin in json.loads(Path("frozen.json").read_bytes())["sets"][0]["clips"] for value in pin.values()
    }
    words = {value for value in values if isinstance(value, str)} - {"valid", "test"}
    assert words and all(len(word) >= 12 and int(word, 16) >= 0 for word in words)


def test_freezing_changes_nothing_that_download_writes_even_under_a_budget(capsys):
    corpus(MINE, range(40), speaker=lambda n: f"s{n // 4}")
    write(Path("params.yaml"), "corpus: mine\ndata: {test_clips: 2}")
    before = downloaded()
    main(["freeze"])
    after = downloaded()
    assert all(after[name] == before[name] for name in ("manifest.jsonl", "summary.json"))
    main(["freeze"])
    assert "already pins" in capsys.readouterr().out


def test_a_clip_stays_when_its_text_is_corrected_or_its_file_renamed_or_converted(pinned):
    corrected, renamed, converted = (text.split()[1] for text in list(pinned)[:3])
    (MINE / f"{renamed}.wav").rename(MINE / "new name.wav")
    save(MINE / f"{converted}.ogg", read_audio(MINE / f"{converted}.wav"))
    table = (MINE / "manifest.tsv").read_text(encoding="utf-8")
    table = table.replace(f"\n{renamed}.wav", "\nnew name.wav").replace(f"\n{converted}.wav", f"\n{converted}.ogg")
    write(MINE / "manifest.tsv", table.replace(f"sentence {corrected}\t", "put right\t"))
    pinned["put right"] = pinned.pop(f"sentence {corrected}")
    assert held_out(take(MINE, seed=3)) == pinned


def test_a_segment_stays_when_its_bounds_are_corrected():
    save(MINE / "talk.wav", tape([utterance(n, 0.5) for n in range(20)], pause=0.5))

    def annotate(shift):
        lines = "".join(f"talk.wav\tword {n}\t{n + shift}\t{n + 0.8}\n" for n in range(20))
        return write(MINE / "manifest.tsv", f"path\ttext\tstart\tend\n{lines}")

    before = held_out(take(annotate(0.2)))
    main(["freeze"])
    assert held_out(take(annotate(0.1), seed=1)) == before != held_out(take(MINE, seed=1, frozen=None))


def test_a_vanished_clip_is_reported_and_not_replaced(pinned):
    gone = next(text for text, split in pinned.items() if split == "test")
    gathered = take(corpus(MINE, [n for n in range(30) if f"sentence {n}" != gone]))
    assert held_out(gathered).keys() == pinned.keys() - {gone}
    assert any("frozen test split has lost 1 of its 3 clips" in note for note in gathered.summary["notes"])
    shutil.rmtree(MINE)
    with pytest.raises(UserError, match="none of them is there"):
        take(corpus(MINE, range(100, 110)))


def test_another_corpus_with_the_same_names_is_split_as_ever_and_can_be_frozen_too(pinned):
    for n in range(30):
        save(Path(f"other/{n}.wav"), utterance(100 + n, 0.5))
    other = corpus(Path("other"), range(30), speaker=lambda n: f"x{n % 7}")
    unfrozen = take(other, frozen=None)
    assert take(other).clips == unfrozen.clips
    write(Path("params.yaml"), "corpus: other")
    main(["freeze"])
    assert (held_out(take(MINE, seed=9)), held_out(take(other, seed=9))) == (pinned, held_out(unfrozen))


def test_a_new_row_that_the_corpus_calls_test_joins_test():
    def split(n):
        return ["train", "valid", "test"][n % 3]

    corpus(MINE, range(6), split=split)
    main(["freeze"])
    grown = take(corpus(MINE, [*range(7), 8], split=split))
    assert texts(grown, "test") == ["sentence 2", "sentence 5", "sentence 8"]
    assert texts(grown, "train") == ["sentence 0", "sentence 3", "sentence 6"]


def test_what_the_first_release_downloaded_can_be_frozen():
    corpus(MINE, range(30))
    clips = [json.loads(line) for line in downloaded()["manifest.jsonl"].splitlines()]
    shutil.copytree(MINE, Paths.corpus / "clips")
    old = [{key: clip[key] for key in ("id", "split", "text", "speaker", "seconds")} for clip in clips]
    old = [clip | {"path": f"clips/{clip['id']}.wav"} for clip in old]
    write(Paths.corpus / "manifest.jsonl", "".join(json.dumps(clip) + "\n" for clip in old))
    main(["freeze"])
    assert held_out(take(MINE, seed=4)) == {clip["text"]: clip["split"] for clip in old if clip["split"] != "train"}


def test_a_stale_download_and_a_damaged_file_are_refused():
    corpus(MINE, range(12))
    downloaded()
    corpus(Path("other"), range(50, 60))
    write(Path("params.yaml"), "corpus: other")
    with pytest.raises(SystemExit, match="dvc repro download"):
        main(["freeze"])
    write(Path("frozen.json"), "<<<<<<< HEAD")
    with pytest.raises(UserError, match="Restore it from git"):
        take(MINE)
