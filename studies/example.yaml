# The study behind reports/studies/example. --corpus-root holds a folder for each language, such as de-commonvoice,
# with a manifest.tsv and about seven minutes of speech.
description: >-
  An example of a study, on three minutes of training speech for each language. The speech is a sample of about 100
  clips a language from Mozilla Common Voice 6.1 (Ardila et al., 2020; CC0), and for Korean 100 utterances of the test
  split of Zeroth-Korean (Lucas Jo and Wonkyum Lee; CC BY 4.0). The Korean clips are longer and name no speakers, so
  its splits probably share voices. Whisper heard far more of some of these languages than of others, and may have
  heard these very clips. This shows what a study reports. It is not a replication of Taguchi and Chiang.
corpus: "{root}/{lang}-commonvoice"
seeds: [0, 1, 2]
logographicity_phonemes: 1500
settings:
  model: openai/whisper-base
  data: {train_seconds: 180, valid_seconds: 40, test_seconds: 90, valid_fraction: 0.12, test_fraction: 0.26}
  # Left at auto, layers would be tuned for some languages and not for others.
  train: {method: probe, tuned_layers: 0}
  evaluate: {untrained: false}
rows:
  - {lang: ja, script: kanji}
  - {lang: ja, script: kana}
  - {lang: ja, script: romaji}
  - {lang: ko, script: hangul, corpus: "{root}/ko-zeroth"}
  - {lang: ko, script: jamo, corpus: "{root}/ko-zeroth"}
  - {lang: zh-CN, script: hanzi}
  - {lang: zh-CN, script: zhuyin}
  - {lang: zh-CN, script: pinyin}
  - {lang: ar}
  - {lang: cs}
  - {lang: de}
  - {lang: en}
  - {lang: fr}
  - {lang: hi}
  - {lang: it}
  - {lang: th}
