import shutil

import numpy as np
import pytest
import soundfile

from allograph.audio.files import read_audio
from allograph.core.errors import UserError
from allograph.corpus import extraction
from allograph.corpus.gather import gather_for_scoring
from tests.corpus.kit import manifest, pitch, take, texts, tone, write, write_scale, write_tone
from tests.corpus.speechlike import corpus, save

SPLITS = {0: "valid", 1: "test"}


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
    gathered = take(manifest(tmp_path / "c", 60), tmp_path / "out", train_clips=5, valid_clips=2, test_seconds=1.5)
    assert {name: split["clips"] for name, split in gathered.summary["splits"].items()} == {
        "train": 5,
        "valid": 2,
        "test": 3,
    }
    assert gathered.summary["dropped"] == {"over the budget": 50}


def test_a_budget_samples_all_speakers_and_opens_little_else(tmp_path, opened):
    path = manifest(tmp_path, 150, split=lambda n: ["valid", "test", "train"][min(n, 2)])
    gathered = take(path, train_seconds=10.0)
    assert {int(clip.id) // 50 for clip in gathered.clips if clip.split == "train"} == {0, 1, 2}
    assert len(opened) <= len(gathered.clips) + 2


def test_a_recording_is_decoded_once_for_all_its_segments(tmp_path, opened):
    write_scale(tmp_path / "long.wav", 12)
    lines = "".join(f"long.wav,word {n},{n},{n + 1},{SPLITS.get(n, 'train')}\n" for n in reversed(range(12)))
    path = write(
        tmp_path / "m.csv", f"path,text,start,end,split\n{lines}long.wav,overlap,4.9,6.1\nlong.wav,late,11,14\n"
    )
    gathered = take(path, tmp_path / "out")
    heard = {clip.text: pitch(clip.waveform()) for clip in gathered.clips}
    assert heard == {f"word {n}": 200 + 100 * n for n in range(12)} | {"overlap": 700}
    assert gathered.summary["dropped"] == {"segment outside the recording": 1}
    assert len(opened) == 1


def test_length_limits_spare_valid_and_test_unless_asked(tmp_path):
    path = manifest(tmp_path, 6, split=lambda n: ["train", "test"][n // 3])
    for number, seconds in {0: 0.05, 1: 3, 3: 0.05, 4: 3}.items():
        write_tone(tmp_path / f"clips/{number}.wav", seconds, 900 + number)
    path.write_text(path.read_text(encoding="utf-8") + "more.wav\tmore\t\tvalid\n", encoding="utf-8")
    write_tone(tmp_path / "more.wav")
    gathered = take(path, max_seconds=2.0)
    assert (gathered.summary["dropped"], len(texts(gathered, "test"))) == ({"too long": 1, "too short": 1}, 3)
    assert len(texts(take(path, max_eval_seconds=2.0), "test")) == 2


def test_every_bad_row_is_listed_with_its_line_and_reason(tmp_path):
    path = manifest(tmp_path, 30)
    (tmp_path / "clips/0.wav").unlink()
    write(tmp_path / "clips/1.wav", b"")
    write(tmp_path / "clips/2.wav", (tmp_path / "clips/2.wav").read_bytes()[:3000])
    write(path, path.read_text(encoding="utf-8") + "clips/3.wav\t…?\nclips/4.wav\tsentence 4\n\tlost\n")
    gathered = take(path)
    assert {row.line: row.reason for row in gathered.dropped} == {
        2: "missing audio",
        3: "empty audio",
        4: "truncated audio",
        32: "no text",
        33: "duplicate",
        34: "malformed row",
    }
    assert gathered.refusal is None
    assert "manifest.tsv, line 2: clips/0.wav does not exist" in take(path, max_unreadable=0.1).refusal


def test_the_audit_counts_shared_speakers_and_sentences(tmp_path):
    corpus(tmp_path, range(3))
    rows = "0.wav,Good day!,x,train\n1.wav,other,,valid\n2.wav,good day,X.,test\n"
    assert take(write(tmp_path / "m.csv", f"path,text,speaker,split\n{rows}")).summary["audit"][:2] == [
        {"splits": ["train", "valid"], "speakers": None, "sentences": 0, "audio": 0},
        {"splits": ["train", "test"], "speakers": 1, "sentences": 1, "audio": 0},
    ]


@pytest.mark.parametrize("stored", [False, True])
def test_training_copies_of_held_out_audio_are_dropped_and_counted(tmp_path, stored):
    corpus(tmp_path, range(4), seconds=1.5)
    save(tmp_path / "lossless.flac", read_audio(tmp_path / "1.wav"))
    save(tmp_path / "lossy.mp3", 0.5 * read_audio(tmp_path / "2.wav"))
    rows = "0.wav,zero,train\n1.wav,one,valid\n2.wav,two,test\n"
    rows += "lossless.flac,other words,train\nlossy.mp3,Two!,train\n3.wav,two,train\n"
    gathered = take(write(tmp_path / "m.csv", f"path,text,split\n{rows}"), tmp_path / "out" if stored else None)
    assert [clip.id for clip in gathered.clips] == ["0", "3", "1", "2"]
    assert gathered.summary["dropped"] == {"audio is in valid or test": 2}


def test_the_fingerprint_follows_the_audio_and_not_its_place(tmp_path):
    before = take(manifest(tmp_path / "here", 5)).summary["fingerprint"]
    moved = shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy)
    assert take(moved).summary["fingerprint"] == before
    write_tone(moved / "clips/0.wav", hertz=999)
    assert take(moved).summary["fingerprint"] != before


def test_namesakes_get_ids_and_audio_of_their_own(tmp_path):
    for number, name in enumerate(("anna/1.wav", "ben/1.wav", "x/ben/1.wav")):
        write_tone(tmp_path / name, hertz=300 + 100 * number)
    path = write(tmp_path / "m.csv", "path,text\nanna/1.wav,tone 300\nben/1.wav,tone 400\nx/ben/1.wav,tone 500\n")
    clips = take(path, tmp_path / "out").clips
    assert sorted(clip.id for clip in clips) == ["anna/1", "ben/1", "ben/1~2"]
    assert all(pitch(clip.waveform()) == int(clip.text.removeprefix("tone ")) for clip in clips)


def test_a_card_names_manifests_for_each_split(tmp_path):
    for name in "abcde":
        write_tone(tmp_path / f"sound/{name}.wav", hertz=3 * ord(name))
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


def test_a_stretch_that_overlaps_a_held_out_one_is_dropped_but_not_a_neighbour(tmp_path):
    shutil.copy(write_scale(tmp_path / "a.wav", 9), tmp_path / "copy.wav")
    rows = "a.wav,overlap,0,3,train\na.wav,neighbour,3,5,train\na.wav,v,4.95,7,valid\n"
    rows += "copy.wav,t,1,2,test\na.wav,u,7,9,test\na.wav,w,6,8,valid\n"
    gathered = take(write(tmp_path / "m.csv", f"path,text,start,end,split\n{rows}"))
    assert (texts(gathered, "train"), texts(gathered, "test")) == (["neighbour"], ["t", "u"])
    assert (texts(gathered, "valid"), gathered.summary["dropped"]) == (["v"], {"audio is in valid or test": 2})


def test_each_speaker_is_read_from_their_own_microphone(tmp_path):
    ann, bob = np.pad(tone(3, 300), (0, 32_000)), np.pad(tone(3, 700), (32_000, 0))
    soundfile.write(tmp_path / "talk.wav", np.stack([ann + bob / 10, 0.3 * (bob + ann / 10)], axis=1), 16_000)
    rows = [("ann", 0, 2), ("ann", 2, 3), ("bob", 2, 3), ("bob", 3, 5)]
    lines = "".join(f"talk.wav,{name} {start},{name},{start},{end}\n" for name, start, end in rows)
    path = write(tmp_path / "m.csv", f"path,text,speaker,start,end\n{lines}")
    gathered = gather_for_scoring(path, "en", tmp_path / "out")
    assert {clip.text: pitch(clip.waveform()) for clip in gathered.clips} == {
        **{"ann 0": 300, "ann 2": 300},
        **{"bob 2": 700, "bob 3": 700},
    }
    assert any("the speaker's own was read" in note for note in gathered.summary["notes"])


def test_a_speaker_has_one_spelling(tmp_path):
    names = ["Anna", "anna", "Anna", "Anna.", "Jiří", "Jir\u030ci\u0301", "JIŘÍ", "Jiří"]
    manifest(tmp_path, 8)
    lines = "".join(f"clips/{n}.wav,sentence {n},{name}\n" for n, name in enumerate(names))
    assert {clip.speaker for clip in take(write(tmp_path / "m.csv", f"path,text,speaker\n{lines}")).clips} == {
        "Anna",
        "Jiří",
    }
