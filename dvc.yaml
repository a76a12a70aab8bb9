# Written by allograph. A stage depends on its settings, on what it reads, and on its fingerprint.
stages:
  # Runs every time, and writes each stage's fingerprint: digests of the code that it imports and of your files that it
  # reads. Stages do not depend on those files themselves, since `dvc exp run` would commit them.
  sources:
    cmd: python -m stages.sources
    always_changed: true
    outs:
      - fingerprints/download.json: {cache: false, persist: true}
      - fingerprints/convert.json: {cache: false, persist: true}
      - fingerprints/vocab.json: {cache: false, persist: true}
      - fingerprints/preprocess.json: {cache: false, persist: true}
      - fingerprints/train.json: {cache: false, persist: true}
      - fingerprints/evaluate.json: {cache: false, persist: true}
      - fingerprints/report.json: {cache: false, persist: true}

  download:
    cmd: python -m stages.download
    params: [lang, corpus, data]
    deps:
      - fingerprints/download.json
      - stages/download.py
      - requirements.txt
    outs:
      - data/corpus

  convert:
    cmd: python -m stages.convert
    params: [lang, script, text]
    deps:
      - fingerprints/convert.json
      - stages/convert.py
      - requirements.txt
      - data/corpus/manifest.jsonl
    outs:
      - data/text

  vocab:
    cmd: python -m stages.vocab
    params: [vocab]
    deps:
      - fingerprints/vocab.json
      - stages/vocab.py
      - requirements.txt
      - data/corpus/manifest.jsonl
      - data/text
    outs:
      - data/vocab

  preprocess:
    cmd: python -m stages.preprocess
    params: [preprocess]
    deps:
      - fingerprints/preprocess.json
      - stages/preprocess.py
      - requirements.txt
      - data/corpus/manifest.jsonl
    outs:
      - data/audio

  train:
    cmd: python -m stages.train
    params: [lang, script, corpus, model, seed, text, preprocess, train]
    deps:
      - fingerprints/train.json
      - stages/train.py
      - requirements.txt
      - data/corpus/manifest.jsonl
      - data/corpus/summary.json
      - data/text
      - data/vocab/units.json
      - data/audio
    outs:
      - data/model
      - data/train

  evaluate:
    cmd: python -m stages.evaluate
    params: [lang, script, text, evaluate]
    deps:
      - fingerprints/evaluate.json
      - stages/evaluate.py
      - requirements.txt
      - data/corpus/manifest.jsonl
      - data/text
      - data/vocab/units.json
      - data/audio
      - data/model
    outs:
      - data/eval

  report:
    cmd: python -m stages.report
    params: [lang, script, corpus, model, seed, report]
    deps:
      - fingerprints/report.json
      - stages/report.py
      - requirements.txt
      - data/corpus/summary.json
      - data/text
      - data/vocab
      - data/audio
      - data/train
      - data/eval
    outs:
      - reports/report.md: {cache: false}
      - reports/report.html
      - reports/errors.json: {cache: false}
      - reports/figures: {cache: false}
    metrics:
      - reports/metrics.json: {cache: false}
    plots:
      - reports/curves.csv: {cache: false, x: step, y: valid_cer}

plots:
  - Loss:
      x: step
      y: {reports/curves.csv: [train_loss, valid_loss]}
      y_label: loss per label
  - Validation error:
      x: step
      y: {reports/curves.csv: [valid_cer, valid_wer]}
      y_label: error rate
