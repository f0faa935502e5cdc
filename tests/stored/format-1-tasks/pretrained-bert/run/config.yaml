# To repeat this run: kerasmt train --config config.yaml --name NEW_NAME
name: run
task: classification
preset: tiny
init_from: ../encoder
freeze: []
devices: []
precision: auto
columns: []
header: null
corpus_format: null
delimiter: null
sheet: null
encoding: utf-8
skip_bad_rows: false
nfc: false
max_length: 6
train:
- ../train.tsv
valid: []
hold_out: 1000
batch_tokens: 64
tokenizer:
  kind: bpe
  vocabulary_size: 8000
  joint: true
  files: []
max_steps: 8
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
best_metric: accuracy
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
  encoder_layers: 4
  decoder_layers: 4
  width: 128
  heads: 4
  feed_forward: 256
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
  warmup_steps: 2
  steps: 12
  decay_share: 0.7
  tail: linear
  floor: 0.0
  plateau_factor: 0.5
  plateau_patience: 2
record:
  format_version: 1
  versions:
    kerasmt: 0.1.0
    python: 3.11.7
    tensorflow: 2.22.1
    keras: 3.15.1
    numpy: 2.4.6
    sentencepiece: 0.2.3
    sacrebleu: 2.6.0
  fingerprints:
  - of: train
    is: cb7f8b67319be70969a1fb7bcbbaa8034eb2fdecf43dee9ddb397b37b11a09d6
  start_fingerprint: e5a1b67b80f1730ad7eb2fabb63670f76d01ca246dbe25ab5616db8e496d5122
  schedule_steps: 12
