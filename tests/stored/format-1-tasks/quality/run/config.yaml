# To repeat this run: kerasmt train --config config.yaml --name NEW_NAME
name: run
task: quality
preset: micro
init_from: null
freeze: []
devices: []
precision: auto
encoding: utf-8
nfc: false
max_length: 10
train:
- ../train
valid: []
hold_out: 1000
batch_tokens: 128
tokenizer:
  kind: bpe
  vocabulary_size: 330
  joint: true
  files: []
max_steps: 12
max_epochs: null
time_limit: null
valid_every: 8
validate_first: false
log_every: 50
save_every: null
save_at_validation: always
save_minutes: 10.0
save_each_epoch: false
keep_last: 1
keep_best: 1
best_metric: mean_correlation
best_direction: auto
patience: null
min_gain: 0.0
seed: 1
clip_norm: 1.0
average_decay: null
micro_batch_tokens: null
max_skipped_steps: 10
jit_compile: false
report:
  console: false
  projector: true
  histograms_every: null
  profile_steps: null
  trackers: []
  project: kerasmt
  tags: []
  wandb_entity: null
  mlflow_checkpoints: false
  trackio_space: null
model:
  encoder_layers: 1
  decoder_layers: 1
  width: 8
  heads: 1
  feed_forward: 8
  activation: relu
  norm: pre
  positions: rotary
  query_key_norm: true
  tie_embeddings: all
  dropout: 0.1
optimizer:
  name: adamw
  learning_rate: 0.01
  weight_decay: 0.01
  decay_embeddings: false
  beta_1: 0.9
  beta_2: 0.999
  bias_correction: true
  adam_rate_ratio: 0.1
  options: {}
schedule:
  kind: linear
  warmup_steps: 100
  steps: null
  decay_share: 0.7
  tail: linear
  floor: 0.0
  plateau_factor: 0.5
  plateau_patience: 2
quality:
  score: auto
  bad_weight: 3.0
record:
  format_version: 1
  versions:
    kerasmt: 0.1.0
    python: 3.11.7
    tensorflow: 2.22.0
    keras: 3.15.1
    numpy: 2.4.6
    sentencepiece: 0.2.3
    sacrebleu: 2.6.0
  fingerprints:
  - of: train.src
    is: a4c8bdb0163c2b73ea1f40051e5b1d4401fd17d04b640f06404b92020ccb7ccd
  - of: train.mt
    is: 631377f48cefdbf20b908032628782bd7b56d7cf19e4870c7b10769211e2b9de
  - of: train.tags
    is: 19528b07d5260c69ae450d5efae62a63ccd6fa8fd117c6dea79c91a502db505d
  - of: train.source_tags
    is: e438bc9324660169b11def3822ca45f17f8052246b187bedb2cfef71f632ace6
  - of: train.hter
    is: 17baa5dc4975051c72a7fd1c7b921ff99a45a06ee75eaa7a2fad855f1db8e10c
  start_fingerprint: null
  schedule_steps: 12
