"""Everything under a folder is read, or listed with the reason."""

import json

import pytest

from allograph.core.errors import UserError
from tests.annotation.kit import record
from tests.corpus.kit import write
from tests.corpus.listings import eaf, folder_of, listed, table, textgrid

SRT = "1\n00:00:00,000 --> 00:00:01,000\n{}\n"


def test_layouts_side_by_side_are_all_read(tmp_path):
    folder_of(tmp_path, ["a.wav", "b.wav", "c.MTS", "d.wav", "more/e.wav", "kaldi/f.wav"])
    files = {"a.eaf": eaf((0, 1, "elan")), "b.TextGrid": textgrid((0, 1, "praat")), "c.txt": "text"}
    folder_of(tmp_path, files | {"d.srt": SRT.format("cue"), "more/e.txt": "deeper"})
    found = listed(folder_of(tmp_path, {"README.md": "About"}))
    assert (found.texts, found.layout) == (
        ["cue", "deeper", "elan", "praat", "text"],
        "elan+textgrid+subtitles+text_files",
    )
    assert found.unread == {"kaldi/f.wav": "no transcript names this recording"}


def test_lists_and_annotations_in_neighbouring_folders_are_all_read(tmp_path):
    table(tmp_path / "a", "path|text", "1.wav|listed", name="metadata.tsv")
    folder_of(tmp_path, {"b/1.wav": "", "b/1.eaf": eaf((0, 1, "annotated")), "c/1.wav": ""})
    found = listed(folder_of(tmp_path, {"c/wav.scp": "u 1.wav\n", "c/text": "u kaldi\n", "c/spk2utt": ""}))
    assert (found.texts, found.unread) == (["annotated", "kaldi", "listed"], {})


def test_what_a_manifest_leaves_out_stays_out_and_is_listed(tmp_path):
    table(tmp_path, "path|text", "a.wav|chosen")
    table(tmp_path, "path|text", "b.wav|older", name="manifest.csv")
    others = {"a.mp4": "", "b.txt": "rejected", "whole/long.wav": "", "whole/long.eaf": eaf((0, 1, "chosen"))}
    found = listed(folder_of(tmp_path, others | {"story.trs": "", "more.zip": ""}))
    assert found.texts == ["chosen"]
    assert found.unread.keys() == {*others, "b.wav", "manifest.csv", "story.trs", "more.zip"}
    assert found.unread["manifest.csv"] == "manifest.tsv was read instead"
    assert "another format" in found.unread["a.mp4"]


def test_a_list_in_another_folder_decides_for_the_folder_of_its_recordings(tmp_path):
    folder_of(tmp_path, {"wavs/a.wav": "", "wavs/a.txt": "beside", "wavs/b.wav": "", "wavs/b.txt": "left out"})
    found = listed(folder_of(tmp_path, {"lists/train.csv": "path,text\nwavs/a.wav,listed\n"}))
    assert (found.texts, sorted(found.unread)) == (["listed"], ["wavs/a.txt", "wavs/b.txt", "wavs/b.wav"])


def test_clips_exported_from_annotations_are_not_read_again(tmp_path):
    table(tmp_path / "export", "path|text", "cut.wav|once")
    found = listed(folder_of(tmp_path, {"a.wav": "", "a.eaf": eaf((0, 1, "once"))}))
    assert (found.texts, sorted(found.unread)) == (["once"], ["export/cut.wav", "export/manifest.tsv"])


def test_alignments_without_audio_do_not_count_as_missing_audio(tmp_path):
    table(tmp_path / "speech", "path|text", "a.wav|word")
    found = listed(folder_of(tmp_path, {"x/y/z/b.TextGrid": textgrid((0, 1, "word"))}))
    assert (found.texts, found.dropped, list(found.unread)) == (["word"], [], ["x/y/z/b.TextGrid"])


@pytest.mark.parametrize(
    ("name", "draft"),
    [
        ("a.TextGrid", textgrid((0, 1, "model"), tier="transcription")),
        ("a.srt", SRT.format("model")),
        ("drafts.tsv", "a.wav\tmodel\n"),
        ("drafts.jsonl", json.dumps({"path": "a.wav", "text": "model", "segments": [{"text": "model"}]})),
    ],
)
@pytest.mark.parametrize(
    "real",
    [
        {"a.txt": "person"},
        {"metadata.csv": "path,text\na.wav,person\n"},
        {"sub/manifest.csv": "path,text\n../a.wav,person\n"},
    ],
    ids=["text", "table", "deeper"],
)
def test_a_draft_never_displaces_a_transcript(tmp_path, name, draft, real):
    found = listed(folder_of(tmp_path, {"a.wav": "", name: draft} | real))
    assert found.texts == ["person"]
    assert name in {*found.unread, *(row.file for row in found.dropped)}


def test_a_partly_corrected_draft_yields_to_a_whole_transcript(tmp_path):
    folder_of(tmp_path, {"a.wav": "", "a.eaf": eaf((0, 1, "mended"), (1, 2, "model"))})
    record(tmp_path / "a.eaf", [(0, 1, "wrong"), (1, 2, "model")])
    assert listed(tmp_path).texts == ["mended"]
    assert listed(folder_of(tmp_path, {"a.txt": "all of it"})).texts == ["all of it"]


def test_one_recording_is_read_once_and_the_choice_is_told(tmp_path):
    folder_of(tmp_path, {"a.wav": "", "a.eaf": eaf((0, 2, "new words")), "a.TextGrid": textgrid((0, 2, "old words"))})
    found = listed(folder_of(tmp_path, {"a.txt": "New words."}))
    assert (found.texts, found.reasons) == (["new words"], ["transcribed in another file"] * 2)
    assert "1 file gave other words" in found.notes
    assert "a.eaf, not a.TextGrid" in found.notes
    assert listed(tmp_path, layout="textgrid").texts == ["old words"]


def test_subtitles_that_agree_with_a_text_give_their_times(tmp_path):
    (row,) = listed(folder_of(tmp_path, {"a.wav": "", "a.srt": SRT.format("hello"), "a.txt": "Hello!"})).kept
    assert (row.start, row.end) == (0, 1)


def test_files_for_other_parts_or_other_speakers_of_a_recording_are_all_read(tmp_path):
    files = {
        "one.eaf": eaf((0, 3, "long turn"), media="a.wav", participant="A"),
        "two.eaf": eaf((1, 2, "yes"), media="a.wav", participant="B"),
        "a.TextGrid": textgrid((2.9, 5, "later")),
    }
    assert listed(folder_of(tmp_path, files | {"a.wav": ""})).texts == ["later", "long turn", "yes"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("path,text\n1.wav,kůň\n".encode("cp1250"), "legacy encoding"), ("path,přepis\n1.wav,a\n", "no text column")],
)
def test_a_sub_folders_table_that_cannot_be_read_stops_the_run(tmp_path, content, message):
    table(tmp_path / "a", "path|text", "1.wav|word", name="metadata.tsv")
    with pytest.raises(UserError, match=rf"b/metadata\.csv.*{message}"):
        listed(folder_of(tmp_path, {"b/1.wav": "", "b/metadata.csv": content}))


def test_a_table_about_sessions_is_listed_and_not_taken_for_a_manifest(tmp_path):
    table(tmp_path, "recording|transcription", *(f"s/{n}.wav|{n}.eaf" for n in range(3)), name="sessions.tsv")
    folder_of(tmp_path, {f"s/{n}.eaf": eaf((0, 1, f"story {n}")) for n in range(3)} | {"s/people.csv": "name,age\na,1"})
    found = listed(tmp_path)
    assert (len(found.kept), sorted(found.unread)) == (3, ["s/people.csv", "sessions.tsv"])
    assert "file names" in found.unread["sessions.tsv"]


@pytest.mark.parametrize(
    ("folders", "splits", "noted"),
    [
        (["Dev", "Ravi", "Val"], [None, None, None], False),
        (["Dev P", "Val"], [None, None], False),
        (["dev", "train"], ["valid", "train"], False),
        (["test/Val", "train/Dev"], ["test", "train"], False),
        (["Ravi", "mic test"], [None, "test_mic"], True),
    ],
)
def test_people_called_dev_or_val_are_no_split(tmp_path, folders, splits, noted):
    folder_of(tmp_path, {f"{folder}/a.{suffix}": folder for folder in folders for suffix in ("wav", "txt")})
    found = listed(tmp_path)
    assert [row.split for row in found.kept] == splits
    assert ("taken for splits: mic test" in found.notes) == noted
    assert all(row.speaker == row.text.rpartition("/")[2] for row in found.kept if "Dev" in row.text)


def test_audio_alone_is_every_recording_whatever_lies_beside_it(tmp_path):
    folder_of(tmp_path, {"a.wav": "", "a.mp3": "", "a.eaf": eaf((0, 1, "part")), "b/c.wmv": "", "b/c.txt": "words"})
    found = listed(tmp_path, transcripts=False, layout="audio_files")
    assert [(row.audio, row.end) for row in found.kept] == [("a.wav", None), ("b/c.wmv", None)]
    assert [(row.audio, row.end) for row in listed(tmp_path, transcripts=False).kept] == [
        ("a.wav", 1),
        ("b/c.wmv", None),
    ]


@pytest.mark.parametrize("path", ["x" * 300, "~nobody-of-this-name/corpus"])
def test_an_impossible_path_is_only_absent(tmp_path, path):
    with pytest.raises(UserError, match="does not exist"):
        listed(write(tmp_path / "card.yaml", ""), path=path)
