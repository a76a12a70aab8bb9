"""A small pipeline whose stages copy prepared results."""

from pathlib import Path

from allograph.core.storage import write_json
from allograph.scoring.clips import by_split, edits_by_metric
from allograph.scoring.paired import clip_counts, write_counts
from allograph.scoring.summary import summarise
from tests.reporting.runs import predictions

PIPELINE = """
stages:
  evaluate:
    cmd: mkdir -p data && cp params.yaml data/eval
    deps: [code, requirements.txt, "${corpus}"]
    params: [corpus, train]
    outs: [data/eval]
  report:
    cmd: rm -rf reports && cp -r prepared/${train.quality} reports
    deps: [data/eval]
    metrics: [{reports/metrics.json: {cache: false}}]
    outs: [{reports/errors.json: {cache: false}}]
"""
FILES = {
    "dvc.yaml": PIPELINE,
    "params.yaml": "corpus: corpus\ntrain:\n  quality: poor\n  lr: 1e-05\n  layers: auto\n  dropout: auto\n",
    "requirements.txt": "jiwer==4\n",
    "code/a.py": "a = 1\n",
    "code/a/é.py": "b = 1\n",
    "code/notes.skip": "",
    "corpus/manifest.tsv": "path\ttext\n",
    "corpus/clip.wav": "outside git",
    ".dvcignore": "*.skip\n",
    ".gitignore": "/data\n*.wav\n",
}
SENTENCES = [f"sentence number {n} " + "ab" * n for n in range(20)]


def missing(letters, sentences=SENTENCES, **extra):
    return predictions([(text, text[letters + n % 3 :]) for n, text in enumerate(sentences)], **extra)


def write_results(rows, folder=Path("reports"), lang="en", script="native", resolved=None, **metrics):
    splits = by_split(rows)
    counts = {name: clip_counts(clips, edits_by_metric(clips, lang, script)) for name, clips in splits.items()}
    write_counts(folder / "errors.json", counts, resolved)
    write_json(folder / "metrics.json", {"lang": lang, "script": script, **metrics, **summarise(rows, lang, script)})


def edit(path, old, new):
    content = Path(path).read_text(encoding="utf-8")
    assert old in content
    Path(path).write_text(content.replace(old, new), encoding="utf-8")
