# Needs no corpus: espeak makes the speech on the spot.
description: >-
  A demonstration on synthetic speech: five languages, two of them in two scripts, with a probe on two minutes of
  training audio each. It shows what a study reports, and says nothing about real speech.
corpus: corpora/demo.yaml
seeds: [0, 1]
settings:
  model: openai/whisper-base
  data: {train_seconds: 120, valid_seconds: 30, test_seconds: 60}
  # Left at auto, layers would be tuned for some languages and not for others.
  train: {method: probe, tuned_layers: 0}
  evaluate: {untrained: false}
rows:
  - {lang: ja, script: kanji}
  - {lang: ja, script: kana}
  - {lang: ko, script: hangul}
  - {lang: ko, script: jamo}
  - {lang: en}
  - {lang: it}
  - {lang: ru}
