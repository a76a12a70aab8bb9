"""No clip changes its split as a corpus grows, and nobody has to ask for that."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from allograph.audio.files import read_audio
from allograph.core.errors import UserError
from allograph.core.stages import Paths
from allograph.corpus.clips import read_clips
from allograph.corpus.splitting import pins
from allograph.corpus.splitting.holdout import LEFT_OUT, assign_splits
from allograph.settings.data import DataSettings
from allograph.settings.params import Params
from allograph.settings.run import Run
from stages import download
from tests.corpus.kit import take, write
from tests.corpus.speechlike import corpus, save, tape, utterance
from tests.corpus.splitting.test_splits import rows_of, shared, speakers_with

MINE = Path("mine")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def splits(path=MINE, key=lambda clip: clip.text, **data):
    download.main(Run(Params(corpus=str(path), data=data), Paths()))
    return {key(clip): clip.split for clip in read_clips(Paths.corpus)}


def grown(earlier, speakers, sentences=None):
    rows = rows_of(speakers, sentences)
    assign_splits(rows, DataSettings(), earlier={row: earlier[row.id] for row in rows if row.id in earlier})
    return rows, {row.id: LEFT_OUT if row.reason else row.split for row in rows}


@seed(0)
@settings(max_examples=100, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.none() | st.sampled_from("abcdefgh"), st.integers(0, 150)), min_size=4, max_size=150),
    st.integers(1, 40),
)
def test_however_rows_are_added_none_moves_and_a_second_run_changes_nothing(pairs, step):
    earlier = {}
    for count in range(4, len(pairs) + 1, step):
        columns = list(zip(*pairs[:count], strict=True))
        _, now = grown(earlier, *columns)
        assert now.items() >= earlier.items() and grown(now, *columns)[1] == now
        sizes = Counter(now.values())
        assert sizes["train"] >= count / 2 - 2 and min(sizes["valid"], sizes["test"]) > 0
        earlier = now


def test_valid_and_test_keep_up_with_the_corpus_and_keep_their_speakers_to_themselves():
    earlier = {}
    for speakers in (10, 20, 40, 41, 80):
        rows, earlier = grown(earlier, speakers_with(*[5] * speakers))
        assert not shared(rows, "speaker") | shared(rows, "speaker", "valid")
    assert Counter(earlier.values()) == {"train": 320, "valid": 40, "test": 40}
    rows, _ = grown(earlier, speakers_with(*[5] * 80) + speakers_with(*[1] * 80))
    assert not shared(rows, "speaker") | shared(rows, "speaker", "valid")


def test_a_held_out_speaker_who_goes_on_talking_does_not_take_all_that_is_new():
    speakers = speakers_with(*[3] * 10)
    rows, earlier = grown({}, speakers)
    tested = next(row.speaker for row in rows if row.split == "test")
    assert Counter(grown(earlier, speakers + [tested] * 100)[1].values()) == {"train": 104, "valid": 13, "test": 13}


def test_a_clip_stays_when_the_corpus_grows_and_when_it_is_corrected_renamed_or_converted():
    before = splits(corpus(MINE, range(30)))
    corpus(MINE, range(90))
    table = (MINE / "manifest.tsv").read_text(encoding="utf-8")
    for n in range(0, 30, 2):
        (MINE / f"{n}.wav").rename(MINE / f"take {n}.wav")
        save(MINE / f"{n + 1}.ogg", read_audio(MINE / f"{n + 1}.wav"))
        table = table.replace(f"\n{n}.wav", f"\ntake {n}.wav").replace(f"\n{n + 1}.wav", f"\n{n + 1}.ogg")
    write(MINE / "manifest.tsv", table.replace("sentence", "put right"))
    checked = {clip.text.replace("put right", "sentence"): clip.split for clip in take(MINE).clips}
    after = splits(key=lambda clip: clip.text.replace("put right", "sentence"))
    assert after == checked and after.items() > before.items()
    assert Counter(after.values()) == {"train": 72, "valid": 9, "test": 9}
    assert not splits(seed=1, key=lambda clip: clip.text.replace("put right", "sentence")).items() > before.items()


def test_a_tape_that_is_corrected_round_by_round_never_tests_on_what_was_trained_on():
    save(MINE / "tape.wav", tape([utterance(n, 0.5) for n in range(60)], pause=0.5))

    def annotate(spans):
        lines = "".join(f"tape.wav\twords at {start} to {end}\t{start}\t{end}\n" for start, end in spans)
        write(MINE / "manifest.tsv", f"path\ttext\tstart\tend\n{lines}")
        return splits(key=lambda clip: clip.start)

    first = annotate([(n + 0.2, n + 0.8) for n in range(20)])
    second = annotate([(n + 0.1, n + 0.9) for n in range(40)])
    halves = annotate([span for n in range(60) for span in ((n + 0.1, n + 0.5), (n + 0.5, n + 0.9))])
    assert all(second[int(start) + 0.1] == split for start, split in first.items())
    assert all(halves[int(start) + half] == split for start, split in second.items() for half in (0.1, 0.5))
    assert Counter(second.values()) == {"train": 32, "valid": 4, "test": 4}


def test_the_history_follows_a_corpus_into_a_card_and_outlasts_a_budget_and_a_clips_absence():
    before = splits(corpus(MINE, range(30)))
    splits(corpus(MINE, range(0, 30, 2)), train_clips=2)
    corpus(MINE, range(45))
    corpus(Path("more"), range(100, 130))
    assert splits(write(Path("card.yaml"), "sources: [mine, more]")).items() > before.items()


def test_a_row_that_the_corpus_itself_holds_out_is_kept_there_and_moves_no_other():
    before = splits(corpus(MINE, range(30)))
    assert splits(corpus(MINE, range(31), split=lambda n: "test" * (n == 30))) == before | {"sentence 30": "test"}


def test_a_corpus_too_large_to_list_adds_only_to_train(monkeypatch):
    monkeypatch.setattr(pins, "MOST_ROWS_IN_A_HISTORY", 20)
    before = splits(corpus(MINE, range(30)))
    assert splits(corpus(MINE, range(60))) == before | {f"sentence {n}": "train" for n in range(30, 60)}
    assert len(next(pins.HISTORIES.iterdir()).read_bytes().splitlines()) == 1 + 6


def test_the_history_holds_no_words_is_written_once_and_is_missed_when_damaged():
    splits(corpus(MINE, range(9), split=lambda n: ("train", "valid", "test")[n % 3]))
    assert not pins.HISTORIES.exists()
    splits(corpus(MINE, range(9)))
    (path,) = pins.HISTORIES.iterdir()
    content = path.read_bytes()
    words = {value for line in content.splitlines() for value in json.loads(line).values() if isinstance(value, str)}
    assert all(len(word) >= 12 and int(word, 16) >= 0 for word in words - {"train", "valid", "test"})
    splits()
    assert path.read_bytes() == content
    write(path, b"<<<<<<< HEAD\n" + content)
    with pytest.raises(UserError, match="Restore it from git"):
        splits()
