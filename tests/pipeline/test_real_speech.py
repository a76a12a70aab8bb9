"""Real weights on real speech."""

import pytest
import transformers

import allograph
from allograph.corpus.clips import read_clips
from allograph.scoring.rates import count_errors
from tests.workspace import PREPARE, Workspace

pytestmark = pytest.mark.slow


def test_a_probe_learns_czech(speech, tmp_path):
    run = Workspace(tmp_path, lang="cs", corpus=speech / "cs-fillets/split.tsv", model="openai/whisper-base")
    run.set(data={"test_clips": 8}, train={"epochs": 6, "tuned_epochs": 2}, evaluate={"untrained": False})
    run.run(*PREPARE, "train", "evaluate", "report")
    scores = run.metrics()["valid"]
    assert scores["cer_final"] < scores["cer"] < 0.35
    assert scores["confidence_auc"] > 0.75
    assert run.summary()["learned"]
    assert run.summary()["revision"] == "e37978b90ca9030d5170a5c07aadb050351a65bb"

    model, clips = allograph.load(run.paths.model), {clip.id: clip for clip in read_clips(run.paths.corpus)}
    rows = run.predictions()[:8]
    alone = [model.transcribe(clips[row["id"]].waveform(), sampling_rate=16000) for row in rows]
    # Evaluate decodes in batches, where bf16 rounds otherwise, and so may break a near tie the other way.
    assert count_errors([row["hypothesis_final"] for row in rows], alone).rate < 0.03


def test_a_published_model_and_its_extended_vocabulary_transcribe_as_stock_transformers(speech, tmp_path):
    name, clips = "facebook/wav2vec2-base-960h", sorted((speech / "en-librispeech/clips").iterdir())[:3]
    (tmp_path / "m.tsv").write_text(
        "path\ttext\tsplit\n"
        + "".join(
            f"{clip}\t{text}\t{split}\n"
            for clip, text, split in zip(clips, ["我们 go", "a", "b"], ["train", "valid", "test"], strict=True)
        ),
        encoding="utf-8",
    )
    run = Workspace(tmp_path, corpus=tmp_path / "m.tsv", model=name)
    run.set(train={"method": "full", "vocabulary": "extend", "epochs": 0}).run(*PREPARE, "train", "evaluate")
    assert transformers.AutoConfig.from_pretrained(run.paths.model).vocab_size == 34

    stock = transformers.pipeline("automatic-speech-recognition", name, device="cpu")
    stored = {clip.id: clip for clip in read_clips(run.paths.corpus)}
    for row in run.predictions():
        assert len(row["hypothesis"]) > 20
        assert row["hypothesis"] == stock(stored[row["id"]].waveform())["text"].lower()
