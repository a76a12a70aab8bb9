import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from allograph.core.errors import UserError
from allograph.core.storage import write_json
from allograph.corpus.gather import gather, gather_for_scoring
from allograph.corpus.sources import corpus_inputs
from allograph.corpus.summary import read_summary
from allograph.settings.data import DataSettings
from tests.corpus.kit import CARDS, take, texts, write
from tests.corpus.speechlike import corpus, save, tape, utterance


def card(folder, *sources, **keys):
    return write(folder / "card.yaml", json.dumps({"sources": sources, **keys}))


def of(gathered, source):
    return [clip for clip in gathered.clips if clip.source == source]


def test_adding_sources_neither_moves_nor_changes_a_clip(tmp_path):
    alone = take(corpus(tmp_path / "main", range(30)), train_clips=12)
    for name, offset in (("helper", 100), ("more", 200)):
        for n in range(20, 40):
            save(tmp_path / f"{name}/{n}.wav", utterance(n + offset, 0.5))
        corpus(tmp_path / name, range(20, 40))
    joined = take(card(tmp_path, {"path": "helper", "role": "train"}, "main", "more"), train_clips=12)
    assert [replace(clip, source=None) for clip in of(joined, "main")] == alone.clips
    assert len({clip.id for clip in joined.clips}) == len(joined.clips)
    assert {clip.split for clip in of(joined, "more")} == {"train", "valid", "test"}


def test_a_training_source_keeps_its_own_settings_and_is_audited_against_test(tmp_path):
    corpus(tmp_path / "main", range(6), split=lambda n: ["train", "valid", "test"][n % 3], speaker=lambda _: "ann")
    save(tmp_path / "helper/2.wav", utterance(99))
    corpus(tmp_path / "helper", [2, 7, 8], split=lambda _: "test", speaker=lambda _: "bob")
    helper = {"path": "helper", "role": "train", "lang": "pl", "weight": "0.5", "train_clips": None}
    gathered = take(card(tmp_path, "main", helper | {"marks": {"remove": ["8"]}}), lang="cs", train_clips=1)
    assert {(clip.split, clip.lang, clip.weight) for clip in of(gathered, "helper")} == {("train", "pl", 0.5)}
    assert [clip.text for clip in of(gathered, "helper")] == ["sentence 2", "sentence 7", "sentence"]
    assert gathered.summary["audit"][1] == {"splits": ["train", "test"], "speakers": 1, "sentences": 1, "audio": 0}
    assert gathered.summary["languages"]["cs"]["train"]["clips"] == 1


def test_each_language_of_a_column_is_split_by_itself(tmp_path):
    corpus(tmp_path, range(26))
    lines = "".join(f"{n}.wav,sentence {n},{'pl' if n < 6 else ['cs-CZ', ''][n % 2]}\n" for n in range(26))
    gathered = take(write(tmp_path / "m.csv", f"path,text,lang\n{lines}"), lang="cs")
    assert {lang: list(splits) for lang, splits in gathered.summary["languages"].items()} == {
        "cs": ["train", "valid", "test"],
        "pl": ["train", "valid", "test"],
    }


def test_a_source_may_be_another_card_and_keys_beside_sources_are_defaults(tmp_path):
    corpus(tmp_path / "main", range(9))
    corpus(tmp_path / "far/pl", range(10, 15))
    inner = write(tmp_path / "far/neighbour.yaml", "path: '{lang}'\nweight: 3\ntrain_clips: 2\n")
    path = card(tmp_path, "main", {"path": "far/neighbour.yaml", "lang": "pl", "role": "train"}, train_clips=4)
    assert [source["splits"]["train"]["clips"] for source in take(path).summary["sources"]] == [4, 4]
    inputs = corpus_inputs(path, "cs", DataSettings())
    assert (inputs.cards, inputs.corpora) == ([path, inner], [tmp_path / "main", tmp_path / "far/pl"])
    assert not inputs.public and corpus_inputs(CARDS / "fleurs.yaml", "cs", DataSettings()).public


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"path": "nowhere"}, 'Source "nowhere".*does not exist'),
        ({"path": "empty", "role": "unlabelled"}, 'Source "empty".*holds no'),
        ({"path": "blank.csv", "role": "train"}, r'source "blank.csv": no clip is left \(no text: 1\)'),
        ({"path": "main", "name": "again", "align_with": "model"}, 'Source "again".*not a folder'),
        ({"path": "x" * 300, "role": "unlabelled"}, "does not exist"),
        ({"path": "gone.wav", "role": "unlabelled"}, "gone.wav does not exist"),
        ({"path": "card.yaml"}, "among its own sources"),
        ({"path": "main", "rol": "train"}, r'sources\[1\].rol.*Did you mean "role"'),
        ({"path": "main", "weight": 0}, "greater than 0"),
        (None, "a source is empty"),
    ],
)
def test_a_source_that_gives_nothing_is_named(tmp_path, source, message):
    corpus(tmp_path / "main", range(3))
    (tmp_path / "empty").mkdir()
    write(tmp_path / "blank.csv", "path,text\nmain/0.wav,?\n")
    with pytest.raises(UserError, match=message):
        raise UserError(take(card(tmp_path, "main", source)).refusal)


def test_notes_for_git_name_no_source_or_file(tmp_path):
    corpus(tmp_path / "SECRET-a", range(9))
    corpus(tmp_path / "SECRET-b", range(9, 12))
    save(tmp_path / "SECRET-b/9.wav", 0 * utterance(9))
    summary = take(card(tmp_path, "SECRET-a", "SECRET-b")).summary
    assert "Source 2: The audio of 1 clip is silent, or nearly so." in summary["notes"]
    assert "SECRET-b: Silent, or nearly so: manifest.tsv, line 2." in summary["private_notes"]
    assert "SECRET" not in str(summary["notes"]) and not summary["public"]


def test_the_first_releases_notes_are_taken_to_be_private(tmp_path):
    write_json(tmp_path / "summary.json", {"synthetic": False, "notes": ["Tiers read: tx@Ann."]}, version=1)
    summary = read_summary(tmp_path)
    assert (summary["notes"], summary["private_notes"], summary["public"]) == ([], ["Tiers read: tx@Ann."], False)


@pytest.fixture
def split_corpus(tmp_path):
    return corpus(tmp_path / "main", range(6), split=lambda n: ["train", "valid", "test"][n % 3], seconds=2.5)


def test_a_tape_is_cut_at_pauses_without_what_valid_and_test_hold(tmp_path, split_corpus):
    seeds = [100, 101, 2, 102, 103, 104, 4, 105, 106]
    save(tmp_path / "tapes/long.ogg", 0.5 * tape([utterance(seed, 2.5) for seed in seeds]))
    save(tmp_path / "tapes/copy.mp3", utterance(5, 2.5))
    write(tmp_path / "tapes/long.txt", "A text that is not read.")
    gathered = take(card(tmp_path, "main", {"path": "tapes", "role": "unlabelled"}), tmp_path / "out")
    pieces = of(gathered, "tapes")
    assert [seeds[int((clip.start + clip.end) / 2 // 4)] for clip in pieces] == [100, 101, 102, 103, 104, 105, 106]
    assert {(clip.split, clip.text) for clip in pieces} == {("unlabelled", "")}
    assert gathered.summary["dropped"] == {"audio is in valid or test": 3}
    assert all(len(clip.waveform()) == round(16_000 * clip.seconds) for clip in pieces)
    assert len(gathered.summary["audit"]) == 3


def test_the_untranscribed_rest_of_a_scored_recording_is_kept_and_noted(tmp_path):
    save(tmp_path / "talk.flac", tape([utterance(seed, 2.5) for seed in range(9)]))
    rows = "talk.flac,one,0.7,3.3,train\ntalk.flac,two,4.7,7.3,valid\ntalk.flac,three,9.5,9.9,test\n"
    write(tmp_path / "m.csv", f"path,text,start,end,split\n{rows}")
    gathered = take(card(tmp_path, "m.csv", {"path": "talk.flac", "role": "unlabelled"}))
    assert [int(clip.start + clip.end) // 8 for clip in of(gathered, "talk.flac")] == [0, 3, 4, 5, 6, 7, 8]
    assert "The unlabelled audio shares 1 recording with test, but none of its clips." in gathered.summary["notes"]


def test_only_its_own_budget_limits_an_unlabelled_table(tmp_path, split_corpus):
    corpus(tmp_path / "more", range(10, 22))
    write(tmp_path / "more/list.tsv", "path\n" + "".join(f"{n}.wav\n" for n in range(10, 22)))
    source = {"path": "more/list.tsv", "role": "unlabelled"}
    whole = of(take(card(tmp_path, "main", source), train_clips=1), "more/list.tsv")
    part = take(card(tmp_path, "main", source | {"train_seconds": 1.6}), tmp_path / "out")
    assert len(whole) == 12 and len(set(whole) & set(part.clips)) == 3
    assert len(part.clips) == 9


def test_aligned_clips_join_train_unless_they_repeat_held_out_material(tmp_path, split_corpus):
    save(tmp_path / "stories/tale.flac", tape([utterance(seed, 2.5) for seed in (100, 2, 101, 102)]))
    write(tmp_path / "stories/tale.txt", "First [noise] line.\nOther words.\nSentence 4!\nLast line.\nNever said.")
    (tmp_path / "model").mkdir()

    def harvest(model, recording, text, lang):
        assert (model, recording.name, lang) == (tmp_path / "model", "tale.flac", "cs")
        lines = text.splitlines()
        stretches = [SimpleNamespace(start=4 * n + 0.7, end=4 * n + 3.3, text=lines[n]) for n in range(4)]
        return SimpleNamespace(stretches=stretches, left_out={"not placed": 2})

    path = card(tmp_path, "main", {"path": "stories", "align_with": "model"})
    gathered = gather(path, "cs", DataSettings(), None, harvest)
    assert [(clip.text, clip.split, clip.author, clip.start) for clip in of(gathered, "stories")] == [
        ("First line.", "train", "aligner", 0.7),
        ("Last line.", "train", "aligner", 12.7),
    ]
    assert gathered.summary["dropped"] == {"audio is in valid or test": 1, "sentence is in valid or test": 1}
    assert any("left out 2 words (not placed: 2)" in note for note in gathered.summary["notes"])
    too_long = take(card(tmp_path, "main", {"path": "stories", "role": "train"}), max_seconds=5.0)
    assert "`align_with`" in too_long.refusal


def test_a_corpus_is_gathered_whole_or_by_split_for_scoring(tmp_path):
    only_test = corpus(tmp_path / "a", range(12), split=lambda n: "dev" if n < 2 else "test")

    def scored(path, split=None):
        gathered = gather_for_scoring(path, "en", tmp_path / "out", split)
        assert gathered.refusal is None and {clip.split for clip in gathered.clips} == {"test"}
        return gathered

    assert [len(scored(only_test, split).clips) for split in (None, "test", "valid", "dev")] == [12, 10, 2, 2]
    assert scored(only_test).origins["3"] == ("manifest.tsv, line 5", Path(only_test / "3.wav"))
    unsplit = corpus(tmp_path / "b", range(20, 50))
    assert texts(scored(unsplit, "test")) == texts(take(unsplit), "test")
    assert len(scored(card(tmp_path, "a", {"path": "b", "role": "train"})).clips) == 12
    limited = write(tmp_path / "limited.yaml", "path: b\ntest_clips: 1\nvalid_clips: 2")
    assert (len(scored(limited).clips), texts(scored(limited, "dev"))) == (30, texts(take(limited), "valid"))
    with pytest.raises(UserError, match="Use one of: train, valid, test"):
        scored(unsplit, "tset")
