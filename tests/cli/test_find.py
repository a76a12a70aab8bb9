import csv
import io
import json
import shutil
from pathlib import Path

import pympi
import pytest
import soundfile

from allograph.annotation import files
from allograph.annotation.transcript import Segment, State
from allograph.audio.pauses import utterances
from allograph.cli import main
from allograph.inference import index
from allograph.inference.engine import Engine
from allograph.inference.search import Search
from tests.inference.recordings import PROBE, SAVED, long_recording


@pytest.fixture
def story(tmp_path, monkeypatch):
    """Each sentence of tape/story.wav with its start and end."""
    monkeypatch.chdir(tmp_path)
    return long_recording(Path("tape/story.wav"), 8)


@pytest.fixture
def heard(monkeypatch):
    """The start of each utterance that the model is run on."""
    starts, forward = [], Engine._forward
    monkeypatch.setattr(
        Engine, "_forward", lambda self, batch: starts.extend(u.start for u in batch) or forward(self, batch)
    )
    return starts


def found(capsys, *arguments, model=PROBE):
    assert main(["find", str(model), *arguments, "--format", "jsonl"]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_a_phrase_is_found_however_it_is_typed_and_a_word_that_is_not_there_is_not(story, capsys):
    text, start, end = story[5]
    first, *others = found(capsys, f"{text.upper()}!", "tape")
    assert (first["path"], first["start"], first["end"]) == (
        "tape/story.wav",
        *map(pytest.approx, (start, end), (0.02,) * 2),
    )
    assert first["score"] > 0.9 > 0.5 > max([0, *(hit["score"] for hit in others)])
    assert text in first["context"]
    assert all(hit["score"] < 0.2 for hit in found(capsys, "abababab", "tape"))


def test_the_index_is_made_once_and_follows_recordings_and_models(story, heard):
    model = shutil.copytree(PROBE, "model")
    search = Search(Path(model), [Path("tape/story.wav")])
    best = search.words(story[0][0])[0]
    once = len(heard)
    shutil.move("tape/story.wav", "moved.wav")
    assert Search(Path(model), [Path("moved.wav")]).words(story[0][0])[0][1:] == best[1:]
    assert len(heard) == once

    soundfile.write("tape/story.wav", soundfile.read("moved.wav")[0][round(16000 * story[1][1]) :], 16000)
    assert search.words(story[1][0])[0].start < 0.2
    heard.clear()
    Path(model, "allograph.json").write_text(Path(model, "allograph.json").read_text() + "\n")
    search.words(story[1][0])
    assert heard


def test_indexing_goes_on_after_an_interruption_and_mends_a_damaged_part(story, heard, monkeypatch, tmp_path):
    monkeypatch.setattr(index, "PART_SECONDS", 10)

    def interrupt(seconds, _):
        if seconds > 15:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Search(Path(PROBE), [Path("tape/story.wav")], on_progress=interrupt).update()
    heard.clear()

    def starts():
        search = Search(Path(PROBE), [Path("tape/story.wav")])
        return [search.words(text)[0].start for text, *_ in story]

    assert starts() == pytest.approx([start for _, start, _ in story], abs=0.2)
    assert min(heard) >= 10 * 16000
    next((tmp_path / "cache").rglob("*-0.part")).write_bytes(b"\0" * 50)
    assert starts() == pytest.approx([start for _, start, _ in story], abs=0.2)


def test_a_persons_text_decides_but_not_a_draft(story, capsys):
    (wrong, *first), (right, *second), (drafted, *third) = story[:3]
    segments = [Segment(*first, "Dead, bad cab.", state=State.CHECKED), Segment(*second, right, state=State.CHECKED)]
    segments.append(Segment(*third, "dead bad cab", state=State.DRAFT, drafted_by="model"))
    files.create(Path("tape/story.eaf"), Path("tape/story.wav"), segments)
    assert [(hit["score"], hit["context"]) for hit in found(capsys, "dead bad", "tape") if hit["score"] > 0.5] == [
        (1, "Dead, bad cab.")
    ]
    assert [hit for hit in found(capsys, wrong, "tape") if hit["score"] > 0.5] == []
    assert found(capsys, drafted, "tape")[0]["start"] == pytest.approx(third[0], abs=0.2)
    last_words = found(capsys, right[10:], "tape")[0]
    assert (last_words["score"], last_words["start"]) == (1, pytest.approx(second[0] + 1.4, abs=0.2))


@pytest.mark.parametrize("kind", ["probe", "published"])
def test_a_spoken_example_is_found_again_with_any_model(story, capsys, kind, pretrained, monkeypatch):
    # The speech detector does not hear tones.
    monkeypatch.setattr(index, "pieces", lambda blocks, _: utterances(blocks))
    _, start, end = story[3]
    soundfile.write(
        "example.wav", 0.7 * soundfile.read("tape/story.wav")[0][round(16000 * start) : round(16000 * end)], 16000
    )
    model = pretrained("w2v-bert") if kind == "published" else SAVED / kind
    first = found(capsys, "--like", "example.wav", "0:00", str(end - start), "tape", model=model)[0]
    assert (first["start"], first["end"]) == pytest.approx((start, end), abs=0.3)


def test_hits_are_listed_and_saved_without_touching_earlier_ones(story, capsys):
    Path("tape/story.wav").rename("=story.wav")
    word = story[2][0]
    assert main(["find", PROBE, word, "=story.wav", "--format", "csv", "--top", "1"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert row["path"] == "'=story.wav"
    for _ in range(2):
        assert main(["find", PROBE, word, ".", "--format", "elan", "--sounds", "--top", "1"]) == 0
    folders = sorted(Path("hits").iterdir())
    assert [len(list(folder.glob("[!.]*"))) for folder in folders] == [2, 2]
    (annotation,) = pympi.Elan.Eaf(folders[1] / "=story.eaf").get_annotation_data_for_tier(f"find: {word}")
    assert annotation[0] == pytest.approx(1000 * story[2][1], abs=200)
    assert {segment.state for tier in files.read(folders[1] / "=story.eaf").tiers for segment in tier.segments} == {
        State.EDITED
    }
    assert soundfile.info(next(folders[0].glob("001*.wav"))).duration == pytest.approx(
        story[2][2] - story[2][1] + 0.5, abs=0.3
    )


def test_an_unreadable_recording_is_named_and_the_rest_are_searched(story, capsys):
    Path("tape/broken.wav").write_text("not audio")
    assert main(["find", PROBE, story[0][0], "tape", "missing.wav"]) == 1
    printed = capsys.readouterr()
    assert printed.out.startswith("tape/story.wav\t0:00:00.")
    assert "broken.wav" in printed.err
    assert "missing.wav" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([PROBE, "abž", "tape"], "cannot write “ž”"),
        ([PROBE, "?!", "tape"], "has 0 letters"),
        ([PROBE, "ab"], "Name the recordings"),
        ([str(SAVED / "whisper"), "ab", "tape"], "train.method=probe"),
        ([PROBE, "--like", "tape/story.wav", "900", "901", "tape"], "ends before the example"),
        ([PROBE, "--like", "tape/story.wav", "1", "soon", "tape"], "is not a time"),
        ([PROBE, "--like", "tape/story.wav", "1", "50", "tape"], "Mark 0.15 to 10 s"),
    ],
)
def test_a_query_that_cannot_be_answered_gets_the_way_out(story, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["find", *arguments])
