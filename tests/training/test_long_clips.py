"""Clips that are too long for `full` and `lora`."""

import random

import pytest
import soundfile

from allograph.training.phases import Training
from tests import tiny
from tests.workspace import PREPARE, Workspace

SAMPLES_PER_LETTER = len(tiny.tones("a"))


@pytest.mark.slow
def test_a_long_clip_is_cut_between_its_words_and_one_with_the_wrong_text_is_left_out(
    tmp_path, pretrained, monkeypatch
):
    rng = random.Random(1)
    text = " ".join("".join(rng.choices(tiny.LETTERS, k=4)) for _ in range(44))
    corpus = tiny.save_corpus(tmp_path / "corpus")
    soundfile.write(corpus / "long.wav", tiny.tones(text), 16000)
    soundfile.write(corpus / "wordy.wav", tiny.tones("ab"), 16000)
    soundfile.write(corpus / "longer.wav", tiny.tones("dcba " * 44), 16000)
    with (corpus / "manifest.tsv").open("a", encoding="utf-8") as file:
        file.write(f"long.wav\t{text}\ta\ttrain\nwordy.wav\t{'ab' * 40}\ta\ttrain\n")
        file.write(f"longer.wav\t{'dcbaž ' * 44}\tb\ttest\n")
    given, fit = [], Training.fit
    monkeypatch.setattr(Training, "fit", lambda *all, **more: given.append(all[2]) or fit(*all, **more))
    train = {"method": "full", "steps": 2, "precision": "fp32"}
    run = Workspace(tmp_path / "run", corpus=corpus, model=pretrained("whisper"), train=train)
    run.set(evaluate={"untrained": False}).run(*PREPARE, "train", "evaluate")

    pieces = [example for example in given[-1] if example.span]
    assert " ".join(piece.text for piece in pieces) == text
    letters = 0
    for piece in pieces[:-1]:
        letters += len(piece.text) + 1
        # Each cut lies in the tone of a space, give or take half a letter.
        assert letters - 1.5 <= piece.span[1] / SAMPLES_PER_LETTER <= letters + 0.5
    summary = run.summary()
    assert (summary["clips"], summary["steps"]) == (25, 2)
    assert summary["left_out"] == {"more tokens than Whisper can write": 1}
    # A held-out clip is scored whatever its length and letters.
    assert run.metrics()["test"]["clips"] == 6
    assert any("ž" in row["reference"] for row in run.predictions())
