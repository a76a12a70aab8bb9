import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import allograph
from allograph.cli import main
from allograph.inference.forced_segmentation import NOT_FOUND, segments_of
from tests import tiny
from tests.inference.recordings import PROBE, SAVED, long_recording, sentence


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    path = tmp_path_factory.mktemp("story") / "story.wav"
    return path, long_recording(path, 14, pauses=[0.6, 1])


def imperfect(spoken):
    """Two sentences are missing, one was never spoken, and one has signs that the model does not know."""
    lines = [(f"«{text.capitalize()}!»", start, end) for text, start, end in spoken]
    lines[2] = (lines[2][0].replace("a", "ä").replace("b", "7", 1), *lines[2][1:])
    lines[5:7] = []
    lines.insert(8, (f"{sentence(random.Random(9))}.", None, None))
    return lines


def test_an_imperfect_text_is_aligned_as_it_was_typed(story, tmp_path, capsys):
    path, lines = story[0], imperfect(story[1])
    (tmp_path / "text.txt").write_text(" ".join(text for text, _, _ in lines), encoding="utf-8")
    assert main(["align", PROBE, str(path), "--text", str(tmp_path / "text.txt")]) == 0
    printed = capsys.readouterr()
    assert "4 of 52 words could not be placed" in printed.err
    assert "speech that the text lacks" in printed.err
    errors = []
    for segment, (text, start, end) in zip(json.loads(printed.out)["segments"], lines, strict=True):
        assert [word["word"] for word in segment["words"]] == text.split() == segment["text"].split()
        if start is None:
            assert {segment["start"], *(word[key] for word in segment["words"] for key in ("start", "end"))} == {None}
        else:
            assert (segment["start"], segment["end"]) == pytest.approx((start, end), abs=0.2)
            errors += [abs(word["start"] - start - 0.02 - 0.7 * n) for n, word in enumerate(segment["words"])]
    assert np.median(errors) < 0.05


def test_only_what_was_found_is_harvested(story):
    path, lines = story[0], imperfect(story[1])
    found = segments_of(Path(PROBE), path, "\n".join(text for text, _, _ in lines), "en")
    assert [stretch.text for stretch in found.stretches] == [text for text, start, _ in lines if start is not None]
    spans = [span for _, *span in lines if span[0] is not None]
    assert np.abs(np.array([stretch[:2] for stretch in found.stretches]) - spans).max() < 0.25
    assert found.left_out == {NOT_FOUND: 4}


def test_a_text_without_spaces_is_one_word_but_is_harvested_by_sentence(story):
    path, spoken = story
    text = "".join(f"{text.replace(' ', '，')}。" for text, _, _ in spoken[:3] + spoken[4:6])
    ((*_, (word,)),) = allograph.load(PROBE).align(path, text)
    assert (word.word, word.end) == (text, pytest.approx(spoken[5][2], abs=0.2))
    starts = [stretch.start for stretch in segments_of(Path(PROBE), path, text, "en").stretches]
    assert starts == pytest.approx([start for _, start, _ in spoken[:3] + spoken[4:6]], abs=0.25)


def test_a_word_that_the_text_lacks_is_not_harvested(story):
    path, spoken = story
    texts = [text for text, _, _ in spoken]
    words = texts[3].split()
    texts[3] = " ".join([*words[:2], words[3]])
    found = segments_of(Path(PROBE), path, "\n".join(texts), "en")
    assert not any(stretch.start < spoken[3][1] + 1.7 < stretch.end for stretch in found.stretches)
    assert len(found.stretches) >= len(spoken) - 1


@pytest.mark.parametrize("text", ["漢字 漢字漢字", "— [laughs] …", "abab " * 500])
def test_a_text_that_is_not_the_recordings_is_not_placed(text):
    sentences = allograph.load(PROBE).align(tiny.tones("cde dce edc"), text, 16000)
    assert [word[:3] for part in sentences for word in part.words] == [(word, None, None) for word in text.split()]


def test_words_stay_as_typed_whatever_script_the_model_writes(tmp_path):
    folder = shutil.copytree(PROBE, tmp_path / "model")
    for name, old, new in (
        ("allograph.json", '"en"', '"ko"'),
        ("allograph.json", '"native"', '"jamo"'),
        ("probe.json", '"a"', '"ᄂ"'),
        ("probe.json", '"b"', '"ᅡ"'),
    ):
        (folder / name).write_text((folder / name).read_text("utf-8").replace(old, new), "utf-8")
    (found,) = allograph.load(folder).align((tiny.tones("abab cde"), 16000), "나나, CDE")
    assert [(word.word, len(word.units)) for word in found.words] == [("나나,", 4), ("CDE", 3)]
    assert found.words[1].start == pytest.approx(0.72, abs=0.05)


def test_a_tuned_whisper_aligns_by_its_own_reading():
    model, samples = allograph.load(SAVED / "whisper"), np.pad(tiny.tones("abcde" * 6), 8000)
    text = model.transcribe(samples, 16000)
    words = [word for part in model.align(samples, text, 16000) for word in part.words]
    assert [word.word for word in words] == text.split()
    assert words[0].start is not None
    assert not any(word.units for word in words)


def test_a_recording_without_text_is_reported_and_the_rest_go_on(tmp_path, capsys):
    for name in "abc":
        soundfile.write(tmp_path / f"{name}.wav", tiny.tones("abc de"), 16000)
    (tmp_path / "b.txt").write_text("\n")
    (tmp_path / "c.txt").write_text("Abc de.", encoding="utf-16")
    assert main(["align", PROBE, str(tmp_path), "--format", "srt"]) == 1
    errors = capsys.readouterr().err
    assert "a.txt does not exist" in errors
    assert "b.txt is empty" in errors
    assert (tmp_path / "c.srt").read_text().endswith("\nAbc de.\n\n")


def test_verse_numbers_and_speakers_labels_get_no_time_and_are_not_trained_on(story):
    path, spoken = story
    text = "\n".join(f"{n} {text.capitalize()}." for n, (text, _, _) in enumerate(spoken, 1)).replace("1 ", "ED: 1 ", 1)
    sentences = allograph.load(PROBE).align(path, text)
    unplaced = [word.word for sentence in sentences for word in sentence.words if word.start is None]
    assert unplaced == ["ED:", *map(str, range(1, len(spoken) + 1))]
    assert np.abs(np.array([sentence[:2] for sentence in sentences]) - [span for _, *span in spoken]).max() < 0.25
    text = text.removeprefix("ED: ").replace(f"{len(spoken)} ", str(len(spoken)))
    stretches = segments_of(Path(PROBE), path, text, "en").stretches
    assert [stretch.text for stretch in stretches] == [f"{text.capitalize()}." for text, _, _ in spoken]


def test_a_number_that_is_spoken_spans_its_sound_and_its_full_stop_ends_no_sentence(story):
    path, spoken = story
    words = spoken[0][0].capitalize().split()
    text = f"{words[0]} 4. {words[2]}. {words[3]}. {spoken[1][0]}."
    first, second = allograph.load(PROBE).align(path, text)
    assert first.words[1][1:3] == pytest.approx((spoken[0][1] + 0.7, spoken[0][1] + 1.35), abs=0.15)
    assert second.start == pytest.approx(spoken[1][1], abs=0.2)
