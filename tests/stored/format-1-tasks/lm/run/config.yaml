# To repeat this run: kerasmt train --config config.yaml --name NEW_NAME
name: run
task: lm
preset: micro
init_from: null
skip_mismatched: false
freeze: []
devices: []
precision: auto
encoding: utf-8
nfc: false
train:
- ../text.txt
valid: []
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
validate_first: true
log_every: 50
save_every: null
save_at_validation: always
save_minutes: 10.0
save_each_epoch: false
keep_last: 1
keep_best: 1
best_metric: loss
best_direction: auto
patience: null
min_gain: 0.0
seed: 1
clip_norm: 1.0
average_decay: 0.99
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
  weight_decay: 0.1
  decay_embeddings: false
  beta_1: 0.9
  beta_2: 0.98
  bias_correction: true
  adam_rate_ratio: 0.1
  options: {}
schedule:
  kind: wsd
  warmup_steps: 50
  steps: null
  decay_share: 0.7
  tail: linear
  floor: 0.0
  plateau_factor: 0.5
  plateau_patience: 2
loss:
  smoothing: 0.0
  kl_divergence: false
  sampled_share: 1.0
lm:
  block_size: 8
  valid_share: 0.1
  eval_batches: 1
  prompt: ''
  vocabulary_size: null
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
  - of: train
    is: a4c8bdb0163c2b73ea1f40051e5b1d4401fd17d04b640f06404b92020ccb7ccd
  start_fingerprint: null
  schedule_steps: 12
