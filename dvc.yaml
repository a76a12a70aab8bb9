# `make generated` keeps each stage's `allograph/` dependencies equal to what it imports.
stages:
  download:
    cmd: python -m stages.download
    params: [lang, corpus, data]
    deps:
      - ${corpus}
      - requirements.txt
      - stages/download.py
      - allograph/console.py
      - allograph/corpus/audio.py
      - allograph/corpus/audit.py
      - allograph/corpus/card.py
      - allograph/corpus/cleanup.py
      - allograph/corpus/clips.py
      - allograph/corpus/columns.py
      - allograph/corpus/extraction.py
      - allograph/corpus/files.py
      - allograph/corpus/gather.py
      - allograph/corpus/keys.py
      - allograph/corpus/layouts
      - allograph/corpus/output.py
      - allograph/corpus/rows.py
      - allograph/corpus/selection.py
      - allograph/corpus/sources.py
      - allograph/corpus/split_names.py
      - allograph/corpus/splits.py
      - allograph/corpus/synthesis.py
      - allograph/corpus/tables.py
      - allograph/corpus/textfiles.py
      - allograph/corpus/threads.py
      - allograph/corpus/truncation.py
      - allograph/errors.py
      - allograph/run.py
      - allograph/settings
      - allograph/storage.py
      - allograph/text/espeak.py
      - allograph/text/languages.py
      - allograph/text/pieces.py
      - allograph/text/scripts.py
    outs: [data/corpus]

  convert:
    cmd: python -m stages.convert
    params: [lang, script, text]
    deps:
      - data/corpus/manifest.jsonl
      - requirements.txt
      - stages/convert.py
      - allograph/console.py
      - allograph/corpus/clips.py
      - allograph/errors.py
      - allograph/run.py
      - allograph/settings
      - allograph/storage.py
      - allograph/text/converters
      - allograph/text/espeak.py
      - allograph/text/languages.py
      - allograph/text/measures.py
      - allograph/text/normalizer.py
      - allograph/text/pieces.py
      - allograph/text/references.py
      - allograph/text/scripts.py
    outs: [data/text]

  vocab:
    cmd: python -m stages.vocab
    params: [vocab]
    deps:
      - data/corpus/manifest.jsonl
      - data/text
      - requirements.txt
      - stages/vocab.py
      - allograph/console.py
      - allograph/corpus/clips.py
      - allograph/errors.py
      - allograph/run.py
      - allograph/settings
      - allograph/storage.py
      - allograph/text/languages.py
      - allograph/text/measures.py
      - allograph/text/normalizer.py
      - allograph/text/pieces.py
      - allograph/text/references.py
      - allograph/text/scripts.py
      - allograph/text/vocabulary.py
    outs: [data/vocab]

  preprocess:
    cmd: python -m stages.preprocess
    params: [preprocess]
    deps:
      - data/corpus
      - requirements.txt
      - stages/preprocess.py
      - allograph/console.py
      - allograph/corpus/audio.py
      - allograph/corpus/clips.py
      - allograph/corpus/prepared.py
      - allograph/corpus/threads.py
      - allograph/corpus/truncation.py
      - allograph/errors.py
      - allograph/run.py
      - allograph/settings
      - allograph/storage.py
      - allograph/text/languages.py
      - allograph/text/pieces.py
      - allograph/text/scripts.py
    outs: [data/audio]

  train:
    cmd: python -m stages.train
    params: [lang, script, corpus, model, seed, train]
    deps:
      - data/corpus/summary.json
      - data/text
      - data/vocab/units.json
      - data/audio
      - requirements.txt
      - stages/train.py
      - allograph/console.py
      - allograph/corpus/audio.py
      - allograph/corpus/pauses.py
      - allograph/corpus/prepared.py
      - allograph/corpus/truncation.py
      - allograph/errors.py
      - allograph/models/alphabet.py
      - allograph/models/card.py
      - allograph/models/checkpoint.py
      - allograph/models/coverage.py
      - allograph/models/ctc.py
      - allograph/models/ctc_output.py
      - allograph/models/description.py
      - allograph/models/encoders.py
      - allograph/models/families.py
      - allograph/models/feature_cache.py
      - allograph/models/fine_tuning.py
      - allograph/models/hardware.py
      - allograph/models/interface.py
      - allograph/models/kernels.py
      - allograph/models/masking.py
      - allograph/models/pretrained.py
      - allograph/models/probe.py
      - allograph/models/probe_head.py
      - allograph/models/recipe.py
      - allograph/models/store.py
      - allograph/models/whisper.py
      - allograph/models/whisper_passes.py
      - allograph/run.py
      - allograph/scoring/blank.py
      - allograph/scoring/rates.py
      - allograph/settings
      - allograph/storage.py
      - allograph/text/languages.py
      - allograph/text/measures.py
      - allograph/text/normalizer.py
      - allograph/text/pieces.py
      - allograph/text/references.py
      - allograph/text/scripts.py
      - allograph/text/vocabulary.py
      - allograph/training/batching.py
      - allograph/training/checkpoints.py
      - allograph/training/devices.py
      - allograph/training/examples.py
      - allograph/training/faults.py
      - allograph/training/inference.py
      - allograph/training/learning.py
      - allograph/training/loop.py
      - allograph/training/optimizers.py
      - allograph/training/processes.py
      - allograph/training/stepper.py
      - allograph/training/trackers.py
      - allograph/training/trainer.py
      - allograph/training/validation.py
    outs: [data/model, data/train]

  evaluate:
    cmd: python -m stages.evaluate
    params: [lang, script, text, evaluate]
    deps:
      - data/corpus/manifest.jsonl
      - data/text
      - data/vocab/units.json
      - data/audio
      - data/model
      - ${evaluate.lm_text}
      - requirements.txt
      - stages/evaluate.py
      - allograph/console.py
      - allograph/corpus/audio.py
      - allograph/corpus/clips.py
      - allograph/corpus/pauses.py
      - allograph/corpus/prepared.py
      - allograph/corpus/truncation.py
      - allograph/errors.py
      - allograph/models/alphabet.py
      - allograph/models/beam_search.py
      - allograph/models/card.py
      - allograph/models/checkpoint.py
      - allograph/models/coverage.py
      - allograph/models/ctc.py
      - allograph/models/ctc_output.py
      - allograph/models/description.py
      - allograph/models/encoders.py
      - allograph/models/families.py
      - allograph/models/feature_cache.py
      - allograph/models/fine_tuning.py
      - allograph/models/hardware.py
      - allograph/models/interface.py
      - allograph/models/kernels.py
      - allograph/models/masking.py
      - allograph/models/ngram.py
      - allograph/models/pretrained.py
      - allograph/models/probe.py
      - allograph/models/probe_head.py
      - allograph/models/recipe.py
      - allograph/models/store.py
      - allograph/models/whisper.py
      - allograph/models/whisper_passes.py
      - allograph/run.py
      - allograph/scoring/blank.py
      - allograph/scoring/clips.py
      - allograph/scoring/headline.py
      - allograph/scoring/intervals.py
      - allograph/scoring/metrics
      - allograph/scoring/per_second.py
      - allograph/scoring/rates.py
      - allograph/scoring/summary.py
      - allograph/settings
      - allograph/storage.py
      - allograph/text/converters
      - allograph/text/espeak.py
      - allograph/text/languages.py
      - allograph/text/normalizer.py
      - allograph/text/pieces.py
      - allograph/text/references.py
      - allograph/text/scripts.py
      - allograph/text/vocabulary.py
      - allograph/training/devices.py
      - allograph/training/faults.py
      - allograph/training/inference.py
      - allograph/training/lm_text.py
      - allograph/training/predictions.py
      - allograph/training/processes.py
      - allograph/training/untrained.py
    outs: [data/eval]

  report:
    cmd: python -m stages.report
    params: [lang, script, corpus, model, seed, report]
    deps:
      - data/corpus/summary.json
      - data/text
      - data/vocab
      - data/audio
      - data/train
      - data/eval
      - requirements.txt
      - stages/report.py
      - allograph/console.py
      - allograph/corpus/audio.py
      - allograph/corpus/prepared.py
      - allograph/corpus/truncation.py
      - allograph/errors.py
      - allograph/reporting/blocks.py
      - allograph/reporting/breakdown.py
      - allograph/reporting/data_section.py
      - allograph/reporting/errors_section.py
      - allograph/reporting/figures.py
      - allograph/reporting/markdown.py
      - allograph/reporting/page.html
      - allograph/reporting/page.py
      - allograph/reporting/report.py
      - allograph/reporting/results.py
      - allograph/reporting/wording.py
      - allograph/run.py
      - allograph/scoring/alignment.py
      - allograph/scoring/blank.py
      - allograph/scoring/clips.py
      - allograph/scoring/counts.py
      - allograph/scoring/intervals.py
      - allograph/scoring/rates.py
      - allograph/settings
      - allograph/storage.py
      - allograph/text/converters
      - allograph/text/espeak.py
      - allograph/text/languages.py
      - allograph/text/pieces.py
      - allograph/text/scripts.py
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
