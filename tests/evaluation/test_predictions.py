import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import allograph
from allograph.audio.store import waveform_digest
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import read_json, write_json
from allograph.corpus.clips import open_clips, read_clips, write_clips
from allograph.decoding.output import Greedy
from allograph.models.trained_on import TRAINED_ON, TrainedOn
from allograph.models.whisper.decoder import AttentionDecoder
from allograph.models.whisper.model import TunedWhisper
from tests.release.kept import unpack
from tests.workspace import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A probe that transcribes its tones well, with every stage's outputs."""
    monkeypatch.chdir(folder := unpack("outputs", tmp_path / "stored"))
    return Workspace(folder, corpus="tones", model="tiny-whisper", evaluate={"untrained": False})


def count_clips(monkeypatch, counts, owner, name):
    original = getattr(owner, name)

    def counting(self, clips, *rest):
        counts[owner.__name__] += len(clips)
        return original(self, clips, *rest)

    monkeypatch.setattr(owner, name, counting)


def test_the_final_transcripts_are_what_a_user_gets(stored):
    rows = stored.run("evaluate").predictions()
    model = allograph.load(stored.paths.model)
    assert [row["hypothesis_final"] for row in rows] == [model.transcribe(f"tones/{row['id']}.wav") for row in rows]
    for row in rows:
        assert [word["word"] for word in row["words"]] == row["hypothesis_final"].split()
    assert {"cer_final", "cer_final_low", "wer_final_high", "confidence_ece"} <= set(stored.metrics()["test"])


def test_a_ctc_model_decodes_each_clip_once_for_both_scores(stored, monkeypatch):
    count_clips(monkeypatch, counts := Counter(), Greedy, "__call__")
    rows = stored.run("evaluate").predictions()
    assert counts == {"Greedy": len(rows)}
    assert [row["hypothesis_final"] for row in rows] == [row["hypothesis"] for row in rows]


def test_whisper_encodes_each_clip_once_for_its_greedy_and_its_beam_search(stored, monkeypatch):
    stored.set(train={"epochs": 0}).run("train")
    counts = Counter()
    count_clips(monkeypatch, counts, TunedWhisper, "outputs")
    count_clips(monkeypatch, counts, AttentionDecoder, "__call__")
    clips = len(stored.run("evaluate").predictions())
    assert counts == {"TunedWhisper": clips, "AttentionDecoder": 2 * clips}


def test_the_baseline_is_the_published_model_at_its_best_even_where_a_probe_uses_its_decoder(stored, monkeypatch):
    stored.set(train={"epochs": 1}, evaluate={"untrained": True}).run("train")
    for path in (stored.paths.model / "allograph.json", stored.paths.train / "summary.json"):
        stored_config = read_json(path)
        stored_config["decoder"]["name"] = "attention"
        write_json(path, stored_config)
    count_clips(monkeypatch, counts := Counter(), AttentionDecoder, "__call__")
    rows = stored.run("evaluate").predictions()
    assert counts == {"AttentionDecoder": 2 * len(rows)}
    assert any(row["untrained"] != row["hypothesis_final"] for row in rows)


@pytest.mark.parametrize("record_format", [1, 2])
def test_a_test_clip_that_an_ancestor_trained_on_is_not_scored(stored, record_format):
    seen, *others = [clip for clip in open_clips(stored.paths) if clip.role == Role.TEST]
    if record_format == 1:
        write_json(stored.paths.model / TRAINED_ON, {"audio": [waveform_digest(seen.waveform())], "stretches": {}}, 1)
    else:
        TrainedOn({seen.digest}).save(stored.paths.model)
    stored.run("evaluate", "report")
    metrics = json.loads((stored.paths.reports / "metrics.json").read_bytes())
    assert (metrics["test"]["clips"], metrics["test"]["left_out"]) == (len(others), 1)
    assert seen.id not in {row["id"] for row in stored.predictions()} and "left_out" not in metrics["valid"]
    assert "had trained on 1 clip of test" in (stored.paths.reports / "report.md").read_text(encoding="utf-8")
    TrainedOn({clip.digest for clip in (seen, *others)}).save(stored.paths.model)
    with pytest.raises(UserError, match="trained on every clip of test"):
        stored.run("evaluate")


def test_each_source_and_language_is_scored_under_a_safe_key_and_unlabelled_audio_never(stored):
    sources = []
    for place, (name, keys) in enumerate([("anna", {}), ("ben", {"lang": "de"})]):
        Path(name).mkdir()
        lines = ["path\ttext\tsplit"]
        for number, split in enumerate(["train", "valid", "test"]):
            soundfile.write(f"{name}/{number}.wav", np.sin(np.arange(16000) / (2 + place * 3 + number)) / 2, 16000)
            lines.append(f"{number}.wav\t{name} {split}\t{split}")
        Path(name, "manifest.tsv").write_text("\n".join(lines), encoding="utf-8")
        sources.append({"path": f"{name}/manifest.tsv", **keys})
    Path("card.yaml").write_text(json.dumps({"sources": sources}), encoding="utf-8")
    stored.set(corpus="card.yaml").run("download")
    clips = read_clips(stored.paths.corpus)
    write_clips(stored.paths.corpus, [replace(clips[0], split="unlabelled", text=""), *clips[1:]])
    metrics = stored.run("convert", "preprocess", "evaluate").metrics()
    assert set(metrics) == {"format", "valid", "test"}
    assert {key: part["clips"] for key, part in metrics["test"]["sources"].items()} == {"source_1": 1, "source_2": 1}
    assert metrics["test"]["languages"]["de"] == metrics["test"]["sources"]["source_2"]
