"""Cross-validation with the real stages up to training, on local workers."""

import json
from pathlib import Path

import pytest
import soundfile

from allograph.cli import main
from tests import tiny
from tests.study.made import card
from tests.study.repositories import lines_of, published_bytes, released_repository, started
from tests.workspace import ROOT

# Gets as many letters of each clip wrong as the fold's number, and records what it was given.
EVALUATE = """
import json, os, pathlib, sys
from allograph.corpus.clips import read_clips
folders = dict(zip(sys.argv[1::2], map(pathlib.Path, sys.argv[2::2])))
fold = json.loads(folders["--params"].read_text())["data"]["fold"]
rows = []
assert all(len(clip.waveform()) == clip.samples for clip in read_clips(folders["--corpus-dir"]))
for line in (folders["--corpus-dir"] / "manifest.jsonl").read_text().splitlines():
    clip = json.loads(line)
    if clip["split"] == "test":
        texts = {"reference": clip["text"], "native": clip["text"], "hypothesis": "x" * fold + clip["text"][fold:]}
        rows.append({key: clip[key] for key in ("id", "split", "speaker", "seconds")} | texts)
out = folders["--eval-dir"]
out.mkdir(parents=True)
(out / "predictions.jsonl").write_text("".join(json.dumps(row) + "\\n" for row in rows))
(out / "metrics.json").write_text(json.dumps({"format": 1, "test": {"clips": len(rows), "cer": fold / 10}}))
print("threads", os.environ["OMP_NUM_THREADS"], "gpu", os.environ["CUDA_VISIBLE_DEVICES"])
"""


@pytest.mark.slow
def test_each_speaker_is_left_out_once_and_the_folds_are_pooled(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(released_repository(tmp_path / "repository", ["convert", "vocab", "train"]))
    Path("stages/evaluate.py").write_text(EVALUATE, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("allograph.study.jobs.cluster.CPU_COUNT", 6)
    corpus, lines = tmp_path / "sentinel corpus", ["path\ttext\tspeaker"]
    corpus.mkdir()
    for number in range(12):
        soundfile.write(corpus / f"sentinel{number}.wav", tiny.tones("abcde"[number % 5] * (number + 3)), 16000)
        lines.append(f"sentinel{number}.wav\tsentinel {chr(ord('a') + number)}\tSentinel {number < 8}")
    (corpus / "manifest.tsv").write_text("\n".join(lines), encoding="utf-8")
    command = ["study", str(card(Path("studies"), ["de"], corpus=corpus, folds="speakers"))]

    assert main([*command, "--jobs", "2"]) == 0
    output = capsys.readouterr().err
    runs, report = Path("studies/.runs/trial"), Path("reports/studies/trial")
    (decoded,) = (tmp_path / "cache/decoded").glob("*/results.jsonl")
    assert len(decoded.read_text(encoding="utf-8").split("\n[")[1:]) == 12
    assert output.count("threads 3 gpu 3") + output.count("threads 3 gpu 5") == 2

    tested = [
        [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        for path in runs.glob("evaluate/*/data/eval/predictions.jsonl")
    ]
    assert sorted((len(rows), len({row["speaker"] for row in rows})) for rows in tested) == [(4, 1), (8, 1)]
    folds = lines_of(report / "results.csv")
    assert [line["fold"] for line in folds] == ["1", "2"]
    (pooled,) = lines_of(report / "rows.csv")
    errors = sum(int(line["clips"]) * int(line["fold"]) for line in folds)
    assert (pooled["clips"], float(pooled["cer"])) == ("12", round(errors / 120, 4))
    assert b"sentinel" not in published_bytes(report).lower()

    assert main(command) == 0
    assert started(capsys.readouterr().err) == []
