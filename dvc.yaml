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
      - data/corpus/manifest.jsonl
      - data/corpus/summary.json
      - data/corpus/dropped.jsonl
      - data/corpus/unread.jsonl
      - data/corpus/.shards

  convert:
    cmd: python -m stages.convert
    params: [lang, script, text]
    deps:
      - fingerprints/convert.json
      - stages/convert.py
      - requirements.txt
      - data/corpus/manifest.jsonl
    outs:
      - data/text/references.jsonl
      - data/text/summary.json

  vocab:
    cmd: python -m stages.vocab
    params: [vocab]
    deps:
      - fingerprints/vocab.json
      - stages/vocab.py
      - requirements.txt
      - data/corpus/manifest.jsonl
      - data/text/references.jsonl
      - data/text/summary.json
    outs:
      - data/vocab/units.json
      - data/vocab/stats.json

  preprocess:
    cmd: python -m stages.preprocess
    params: [preprocess]
    deps:
      - fingerprints/preprocess.json
      - stages/preprocess.py
      - requirements.txt
      - data/corpus/manifest.jsonl
    outs:
      - data/audio/state.json
      - data/audio/dataset_info.json
      - data/audio/.shards

  train:
    cmd: python -m stages.train
    params: [lang, script, corpus, model, seed, text, preprocess, train]
    deps:
      - fingerprints/train.json
      - stages/train.py
      - requirements.txt
      - data/corpus/manifest.jsonl
      - data/corpus/summary.json
      - data/text/references.jsonl
      - data/text/summary.json
      - data/vocab/units.json
      - data/audio/state.json
      - data/audio/dataset_info.json
      - data/audio/.shards
    outs:
      - data/model/allograph.json
      - data/model/README.md
      - data/model/trained-on.json
      - data/model/lm.json
      - data/model/lm.safetensors
      - data/model/decoder.safetensors
      - data/model/config.json
      - data/model/model.safetensors
      - data/model/generation_config.json
      - data/model/preprocessor_config.json
      - data/model/tokenizer.json
      - data/model/tokenizer_config.json
      - data/model/vocab.json
      - data/model/base/config.json
      - data/model/base/model.safetensors
      - data/model/base/generation_config.json
      - data/model/base/preprocessor_config.json
      - data/model/base/tokenizer.json
      - data/model/base/tokenizer_config.json
      - data/model/base/vocab.json
      - data/train/summary.json
      - data/train/curves.csv

  evaluate:
    cmd: python -m stages.evaluate
    params: [lang, script, text, evaluate]
    deps:
      - fingerprints/evaluate.json
      - stages/evaluate.py
      - requirements.txt
      - data/corpus/manifest.jsonl
      - data/text/references.jsonl
      - data/text/summary.json
      - data/vocab/units.json
      - data/audio/state.json
      - data/audio/dataset_info.json
      - data/audio/.shards
      - data/model/allograph.json
      - data/model/README.md
      - data/model/trained-on.json
      - data/model/lm.json
      - data/model/lm.safetensors
      - data/model/decoder.safetensors
      - data/model/config.json
      - data/model/model.safetensors
      - data/model/generation_config.json
      - data/model/preprocessor_config.json
      - data/model/tokenizer.json
      - data/model/tokenizer_config.json
      - data/model/vocab.json
      - data/model/base/config.json
      - data/model/base/model.safetensors
      - data/model/base/generation_config.json
      - data/model/base/preprocessor_config.json
      - data/model/base/tokenizer.json
      - data/model/base/tokenizer_config.json
      - data/model/base/vocab.json
    outs:
      - data/eval/predictions.jsonl
      - data/eval/metrics.json
      - data/eval/model-card.md

  report:
    cmd: python -m stages.report
    params: [lang, script, corpus, model, seed, report]
    deps:
      - fingerprints/report.json
      - stages/report.py
      - requirements.txt
      - data/corpus/summary.json
      - data/text/references.jsonl
      - data/text/summary.json
      - data/vocab/units.json
      - data/vocab/stats.json
      - data/audio/state.json
      - data/audio/dataset_info.json
      - data/audio/.shards
      - data/train/summary.json
      - data/train/curves.csv
      - data/eval/predictions.jsonl
      - data/eval/metrics.json
      - data/eval/model-card.md
    outs:
      - reports/report.md: {cache: false, persist: true}
      - reports/figures: {cache: false, persist: true}
      - reports/report.html
      - reports/metrics.json: {cache: false}
      - reports/errors.json: {cache: false}
    metrics:
      - reports/scores.json: {cache: false}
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
