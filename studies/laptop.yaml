# The 26 rows of paper.yaml that FLEURS has, with a probe. It lacks Abkhaz, Basque, Kabyle and Tatar.
description: >-
  The rows in the README of Taguchi and Chiang's repository that FLEURS has, with a probe on a frozen encoder and half
  an hour of training speech a language. The corpus, the model and the budget all differ from theirs.
corpus: corpora/fleurs.yaml
seeds: [0, 1, 2]
logographicity_phonemes: 10000
settings:
  model: openai/whisper-base
  data: {train_seconds: 1800, valid_seconds: 225, test_seconds: 900, max_seconds: 30}
  # Left at auto, layers would be tuned for some languages and not for others.
  train: {method: probe, tuned_layers: 0}
  evaluate: {untrained: false}
rows:
  - {lang: ja, script: kanji}
  - {lang: ja, script: kana}
  - {lang: ja, script: romaji}
  - {lang: ko, script: hangul}
  - {lang: ko, script: jamo}
  - {lang: zh, script: hanzi}
  - {lang: zh, script: zhuyin}
  - {lang: zh, script: pinyin}
  - {lang: th}
  - {lang: ar}
  - {lang: en}
  - {lang: fr}
  - {lang: it}
  - {lang: cs}
  - {lang: sv}
  - {lang: nl}
  - {lang: de}
  - {lang: lt}
  - {lang: pl}
  - {lang: id}
  - {lang: sw}
  - {lang: hu}
  - {lang: ru}
  - {lang: ka}
  - {lang: hy}
  - {lang: hi}
