# docs/settings.md explains every key.
lang: en
corpus: corpora/demo.yaml
model: auto
script: native
seed: 0

train:
  method: auto
  start_from:
  epochs: auto
  steps:
  lr: auto
  schedule: linear
  warmup_steps: auto
  precision: auto
  matmul_precision: highest
  batch_seconds: auto
  batch_size:
  accumulation: 1
  optimizer: adamw
  optimizer_state: fp32
  beta2: 0.98
  weight_decay: 0.01
  clip_norm: 1.0
  gradient_checkpointing: false
  layers: auto
  tuned_layers: auto
  tuned_epochs: auto
  tuned_lr: auto
  tuned_copies: auto
  int8: auto
  freeze_front_end: true
  freeze_layers: auto
  head_steps: auto
  vocabulary: new
  attention_dropout: auto
  hidden_dropout: auto
  feat_proj_dropout: auto
  activation_dropout: auto
  final_dropout: auto
  layerdrop: auto
  mask_time: auto
  mask_feature: auto
  speeds: auto
  stretch: auto
  consistency: auto
  noise:
  augment_draws: 3
  teacher:
  lm_text:
  min_label_length: 1
  max_label_length:
  eval_steps: auto
  save_steps:
  best_by: cer
  patience: auto
  average: 1
  lora_rank: 16
  lora_alpha: 32.0
  whisper_language:
  whisper_padding: sampled
  tokenizer_from:
  config_from:
  feature_extractor_from:
  track_transcripts: false
  trackers: []

plugin:
  path:

data:
  train_seconds:
  valid_seconds:
  test_seconds:
  train_clips:
  valid_clips:
  test_clips:
  min_seconds: 0.1
  max_seconds: 60.0
  max_eval_seconds:
  valid_fraction: auto
  test_fraction: auto
  max_unreadable: 0.25
  seed: 0
  frozen: frozen.json
  folds:
  fold: 1

text:
  keep_case: false
  keep_punctuation: false
  keep: ''
  remove: ''
  replace: {}

vocab:
  units: code_points
  multigraphs: []
  min_count: 1
  subwords:

preprocess:
  normalize: false

evaluate:
  untrained: true
  beams: 1
  max_tokens:
  no_repeat_ngram:
  length_penalty: 1.0
  whisper_padding: auto

report:
  transcripts: auto
