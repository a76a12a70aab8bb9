# --corpus-root is a Common Voice 16.1 release, with a folder for each language. This needs a GPU.
description: >-
  The 30 rows in the README of Taguchi and Chiang's repository, which is older than their paper (ACL 2024) and may
  differ from it, with the recipe of their script, on Common Voice 16.1, with Zeroth for Korean and
  LibriSpeech for English. Their script fixes no learning rate, so 3e-4 is our choice. The test split is our addition,
  and the scores here are on it. The clips, the normaliser and the converters are ours, so this is not a replication.
corpus: {path: "{root}/{lang}"}
seeds: [0]
logographicity_phonemes: 20000
settings:
  model: facebook/wav2vec2-large-xlsr-53
  data: {train_seconds: 10000, valid_seconds: 1250, test_seconds: 1250, max_seconds: 15}
  text: {keep_case: false, keep_punctuation: false}
  train:
    method: full
    freeze_front_end: true
    epochs: 20
    batch_size: 2
    warmup_steps: 20
    attention_dropout: 0.1
    hidden_dropout: 0.1
    feat_proj_dropout: 0.0
    layerdrop: 0.1
    mask_time: 0.05
    best_by: cer
    lr: 3e-4
    # The recipe names none of these, so they are as in the transformers Trainer and wav2vec2's configuration.
    head_steps: 0
    final_dropout: 0.1
    beta2: 0.999
    weight_decay: 0.0
  evaluate: {untrained: false}
rows:
  - {lang: ja, script: kanji}
  - {lang: ja, script: kana}
  - {lang: ja, script: romaji}
  - {lang: ko, script: hangul, corpus: corpora/zeroth-korean.yaml}
  - {lang: ko, script: jamo, corpus: corpora/zeroth-korean.yaml}
  - {lang: zh-CN, script: hanzi}
  - {lang: zh-CN, script: zhuyin}
  - {lang: zh-CN, script: pinyin}
  - {lang: th}
  - {lang: ar}
  - {lang: en, corpus: corpora/librispeech.yaml}
  - {lang: fr}
  - {lang: it}
  - {lang: cs}
  - {lang: sv-SE}
  - {lang: nl}
  - {lang: de}
  - {lang: lt}
  - {lang: pl}
  - {lang: eu}
  - {lang: id}
  - {lang: kab}
  - {lang: sw}
  - {lang: hu}
  - {lang: ru}
  - {lang: tt}
  - {lang: ab}
  - {lang: ka}
  - {lang: hy-AM}
  - {lang: hi}
