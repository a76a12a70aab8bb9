import shutil

import pytest

from allograph.audio.files import read_audio
from allograph.core.errors import UserError
from allograph.corpus import extraction
from tests.corpus.kit import manifest, pitch, take, texts, write, write_scale, write_tone


@pytest.fixture
def opened(monkeypatch):
    paths, real = [], extraction.stream_audio
    monkeypatch.setattr(extraction, "stream_audio", lambda path, *rest: paths.append(path) or real(path, *rest))
    return paths


def test_a_smaller_budget_is_a_subset_with_the_same_test_split(tmp_path):
    path = manifest(tmp_path, 60, speakers=20)
    (tmp_path / "clips/7.wav").unlink()
    small, large, whole = (take(path, train_seconds=seconds) for seconds in (4.2, 12.0, None))
    assert len(texts(small, "train")) == 8
    assert set(texts(small, "train")) < set(texts(large, "train")) < set(texts(whole, "train"))
    assert texts(small, "test") == texts(whole, "test")


def test_each_split_has_its_own_budget(tmp_path):
    corpus = take(manifest(tmp_path / "c", 60), tmp_path / "out", train_clips=5, valid_clips=2, test_seconds=1.5)
    assert {name: split["clips"] for name, split in corpus.summary["splits"].items()} == {
        "train": 5,
        "valid": 2,
        "test": 3,
    }
    assert corpus.summary["dropped"] == {"over the budget": 50}
    assert {f"clips/{file.name}" for file in (tmp_path / "out/clips").iterdir()} == {clip.path for clip in corpus.clips}


def test_a_budget_samples_all_speakers_and_opens_little_else(tmp_path, opened):
    path = manifest(tmp_path, 150, split=lambda n: ["valid", "test", "train"][min(n, 2)])
    corpus = take(path, train_seconds=10.0)
    assert {int(clip.id) // 50 for clip in corpus.clips if clip.split == "train"} == {0, 1, 2}
    assert len(opened) <= len(corpus.clips) + 2


def test_a_recording_is_decoded_once_for_all_its_segments(tmp_path, opened):
    write_scale(tmp_path / "long.wav", 12)
    lines = "".join(f"long.wav,word {n},{n},{n + 1}\n" for n in reversed(range(12)))
    path = write(tmp_path / "m.csv", f"path,text,start,end\n{lines}long.wav,overlap,4.9,6.1\nlong.wav,late,11,14\n")
    corpus = take(path, tmp_path / "out")
    heard = {clip.text: pitch(read_audio(tmp_path / "out" / clip.path)) for clip in corpus.clips}
    assert heard == {f"word {n}": 200 + 100 * n for n in range(12)} | {"overlap": 700}
    assert corpus.summary["dropped"] == {"segment outside the recording": 1}
    assert len(opened) == 1


def test_length_limits_spare_valid_and_test_unless_asked(tmp_path):
    path = manifest(tmp_path, 6, split=lambda n: ["train", "test"][n // 3])
    for number, seconds in {0: 0.05, 1: 3, 3: 0.05, 4: 3}.items():
        write_tone(tmp_path / f"clips/{number}.wav", seconds)
    path.write_text(path.read_text(encoding="utf-8") + "more.wav\tmore\t\tvalid\n", encoding="utf-8")
    write_tone(tmp_path / "more.wav")
    corpus = take(path, max_seconds=2.0)
    assert (corpus.summary["dropped"], len(texts(corpus, "test"))) == ({"too long": 1, "too short": 1}, 3)
    assert len(texts(take(path, max_eval_seconds=2.0), "test")) == 2


def test_every_bad_row_is_listed_with_its_line_and_reason(tmp_path):
    path = manifest(tmp_path, 30)
    (tmp_path / "clips/0.wav").unlink()
    write(tmp_path / "clips/1.wav", b"")
    write(tmp_path / "clips/2.wav", (tmp_path / "clips/2.wav").read_bytes()[:3000])
    write(path, path.read_text(encoding="utf-8") + "clips/3.wav\t…?\nclips/4.wav\tsentence 4\n\tlost\n")
    corpus = take(path)
    assert {row.line: row.reason for row in corpus.dropped} == {
        2: "missing audio",
        3: "empty audio",
        4: "truncated audio",
        32: "no text",
        33: "duplicate",
        34: "malformed row",
    }
    assert corpus.refusal is None
    assert "manifest.tsv, line 2: clips/0.wav does not exist" in take(path, max_unreadable=0.1).refusal


def test_the_audit_finds_shared_speakers_sentences_and_audio(tmp_path):
    write_tone(tmp_path / "a.wav")
    write_tone(tmp_path / "b.wav", hertz=500)
    shutil.copy(tmp_path / "a.wav", tmp_path / "copy.wav")
    rows = "a.wav,Good day!,x,train\nb.wav,other,,valid\ncopy.wav,good day,X.,test\n"
    summary = take(write(tmp_path / "m.csv", f"path,text,speaker,split\n{rows}")).summary
    assert summary["audit"][:2] == [
        {"splits": ["train", "valid"], "speakers": None, "sentences": 0, "audio": 0},
        {"splits": ["train", "test"], "speakers": 1, "sentences": 1, "audio": 1},
    ]
    assert "train and test share 1 identical recording: a leak." in summary["notes"]


def test_the_fingerprint_follows_the_audio_and_not_its_place(tmp_path):
    before = take(manifest(tmp_path / "here", 5)).summary["fingerprint"]
    moved = shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy)
    assert take(moved).summary["fingerprint"] == before
    write_tone(moved / "clips/0.wav", hertz=999)
    assert take(moved).summary["fingerprint"] != before


def test_namesakes_get_ids_and_files_of_their_own(tmp_path):
    for number, name in enumerate(("anna/1.wav", "ben/1.wav", "x/ben/1.wav")):
        write_tone(tmp_path / name, hertz=300 + 100 * number)
    path = write(tmp_path / "m.csv", "path,text\nanna/1.wav,tone 300\nben/1.wav,tone 400\nx/ben/1.wav,tone 500\n")
    clips = take(path, tmp_path / "out").clips
    assert sorted(clip.id for clip in clips) == ["anna/1", "ben/1", "ben/1~2"]
    assert all(
        pitch(read_audio(tmp_path / "out" / clip.path)) == int(clip.text.removeprefix("tone ")) for clip in clips
    )


def test_a_card_names_manifests_for_each_split(tmp_path):
    for name in "abcde":
        write_tone(tmp_path / f"sound/{name}.wav")
        write(tmp_path / f"cs/{name}.csv", f"path,text\n{name}.wav,{name}\n")
    splits = "{train: a.csv+b.csv, valid: c.csv, test: d.csv, test_noisy: e.csv}"
    card = write(tmp_path / "card.yaml", f"path: '{{lang}}'\naudio_folder: ../sound\nsplits: {splits}\n")
    assert [(clip.text, clip.split) for clip in take(card, lang="cs").clips] == [
        *[("a", "train"), ("b", "train")],
        *[("c", "valid"), ("d", "test"), ("e", "test_noisy")],
    ]


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ("pth: here", 'Did you mean "path"'),
        ("", "does not say where the corpus is"),
        ("path: nowhere", "nowhere does not exist"),
        ("layout: timit", "Use one of: demo, common_voice"),
        ("splits: {holdout: a.csv}", '"holdout" is not a split'),
        ("path: .\nencoding: klingon", '"klingon" is unknown'),
        ("path: .\nhub: a/b", "cannot stand beside"),
        ("path: .", "holds no corpus"),
    ],
)
def test_a_wrong_card_says_what_to_change(tmp_path, card, message):
    with pytest.raises(UserError, match=message):
        take(write(tmp_path / "card.yaml", card))


def test_the_audit_counts_overlapping_stretches_but_not_neighbours(tmp_path):
    shutil.copy(write_scale(tmp_path / "a.wav", 9), tmp_path / "copy.wav")
    rows = "a.wav,one,0,3,train\na.wav,two,2.95,5,valid\ncopy.wav,three,1,2,test\na.wav,four,6,9,test\n"
    summary = take(write(tmp_path / "m.csv", f"path,text,start,end,split\n{rows}")).summary
    assert [pair["audio"] for pair in summary["audit"]] == [0, 1, 0]
    assert "The audio of 1 clip in test overlaps audio in train: a leak." in summary["notes"]


def test_a_speaker_has_one_spelling(tmp_path):
    names = ["Anna", "anna", "Anna", "Anna.", "Jiří", "Jir\u030ci\u0301", "JIŘÍ", "Jiří"]
    manifest(tmp_path, 8)
    lines = "".join(f"clips/{n}.wav,sentence {n},{name}\n" for n, name in enumerate(names))
    assert {clip.speaker for clip in take(write(tmp_path / "m.csv", f"path,text,speaker\n{lines}")).clips} == {
        "Anna",
        "Jiří",
    }
