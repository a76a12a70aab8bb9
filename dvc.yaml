# A stage depends on what it reads, on its script, and on the parts of the library that it imports.
# The manifest holds a digest of each clip, so it stands for them all and DVC need not look at each again.
stages:
  # Runs every time. Later stages depend on digests of your files, since `dvc exp run` commits what they depend on.
  sources:
    cmd: python -m stages.sources
    always_changed: true
    outs:
      - fingerprints/download.json: {cache: false, persist: true}
      - fingerprints/train.json: {cache: false, persist: true}
      - fingerprints/evaluate.json: {cache: false, persist: true}

  download:
    cmd: python -m stages.download
    params: [lang, corpus, data]
    deps: [
      fingerprints/download.json, stages/download.py, requirements.txt,
      allograph/audio, allograph/corpus, allograph/text, allograph/core/wording.py,
      allograph/inference/cutting.py, allograph/inference/harvest.py, allograph/inference/remembered.py,
      allograph/inference/transcript.py,
      allograph/settings, allograph/core/console.py, allograph/core/errors.py, allograph/core/outputs.py, allograph/core/places.py,
      allograph/core/roles.py, allograph/settings/run.py, allograph/core/storage.py, allograph/core/yaml12.py, allograph/core/cache.py, allograph/core/import_closure.py,
    ]
    outs: [data/corpus]

  convert:
    cmd: python -m stages.convert
    params: [lang, script, text]
    deps: [
      data/corpus/manifest.jsonl, stages/convert.py, requirements.txt,
      allograph/text, allograph/corpus/clips.py,
      allograph/settings, allograph/core/console.py, allograph/core/errors.py, allograph/core/outputs.py, allograph/core/places.py,
      allograph/core/roles.py, allograph/settings/run.py, allograph/core/storage.py, allograph/core/yaml12.py,
    ]
    outs: [data/text]

  vocab:
    cmd: python -m stages.vocab
    params: [vocab]
    deps: [
      data/corpus/manifest.jsonl, data/text, stages/vocab.py, requirements.txt,
      allograph/text, allograph/corpus/clips.py,
      allograph/settings, allograph/core/console.py, allograph/core/errors.py, allograph/core/outputs.py, allograph/core/places.py,
      allograph/core/roles.py, allograph/settings/run.py, allograph/core/storage.py, allograph/core/yaml12.py,
    ]
    outs: [data/vocab]

  preprocess:
    cmd: python -m stages.preprocess
    params: [preprocess]
    deps: [
      data/corpus/manifest.jsonl, stages/preprocess.py, requirements.txt,
      allograph/audio, allograph/text, allograph/corpus/clips.py, allograph/corpus/threads.py,
      allograph/settings, allograph/core/console.py, allograph/core/errors.py, allograph/core/outputs.py, allograph/core/places.py,
      allograph/core/roles.py, allograph/settings/run.py, allograph/core/storage.py, allograph/core/yaml12.py,
    ]
    outs: [data/audio]

  train:
    cmd: python -m stages.train
    params: [lang, script, corpus, model, seed, text, preprocess, train]
    deps: [
      fingerprints/train.json, data/corpus/manifest.jsonl, data/corpus/summary.json, data/text, data/vocab/units.json,
      data/audio, stages/train.py, requirements.txt,
      allograph/training, allograph/inference, allograph/models, allograph/decoding, allograph/models/devices,
      allograph/audio, allograph/text, allograph/corpus/clips.py, allograph/corpus/reading,
      allograph/corpus/splitting/split_names.py, allograph/scoring/blank.py, allograph/scoring/rates.py,
      allograph/settings, allograph/core/console.py, allograph/core/errors.py, allograph/core/outputs.py, allograph/core/places.py,
      allograph/core/roles.py, allograph/settings/run.py, allograph/core/storage.py, allograph/core/yaml12.py, allograph/core/cache.py, allograph/core/import_closure.py,
    ]
    outs: [data/model, data/train]

  evaluate:
    cmd: python -m stages.evaluate
    params: [lang, script, text, evaluate]
    deps: [
      fingerprints/evaluate.json, data/corpus/manifest.jsonl, data/text, data/vocab/units.json, data/audio,
      data/model, stages/evaluate.py, requirements.txt,
      allograph/evaluation, allograph/scoring, allograph/inference, allograph/models, allograph/decoding,
      allograph/models/devices, allograph/audio, allograph/text, allograph/core/wording.py,
      allograph/corpus/clips.py, allograph/corpus/summary.py, allograph/corpus/reading/textfiles.py,
      allograph/settings, allograph/core/console.py, allograph/core/errors.py, allograph/core/outputs.py, allograph/core/places.py,
      allograph/core/roles.py, allograph/settings/run.py, allograph/core/storage.py, allograph/core/yaml12.py, allograph/core/cache.py, allograph/core/import_closure.py,
    ]
    outs: [data/eval]

  report:
    cmd: python -m stages.report
    params: [lang, script, corpus, model, seed, report]
    deps: [
      data/corpus/summary.json, data/text, data/vocab, data/audio, data/train, data/eval,
      stages/report.py, requirements.txt,
      allograph/reporting, allograph/scoring, allograph/audio, allograph/text,
      allograph/corpus/summary.py, allograph/models/config.py, allograph/models/log.py,
      allograph/settings, allograph/core/console.py, allograph/core/errors.py, allograph/core/outputs.py, allograph/core/places.py,
      allograph/core/roles.py, allograph/settings/run.py, allograph/core/storage.py, allograph/core/yaml12.py, allograph/core/wording.py,
    ]
    outs:
      - reports/report.md: {cache: false}
      - reports/errors.json: {cache: false}
      - reports/figures: {cache: false}
      - reports/report.html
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
