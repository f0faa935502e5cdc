# To repeat this run: kerasmt train --config config.yaml --name NEW_NAME
name: run
task: translation
preset: micro
init_from: null
skip_mismatched: false
freeze: []
devices: []
precision: auto
languages: []
columns: []
header: null
corpus_format: null
delimiter: null
sheet: null
encoding: utf-8
skip_bad_rows: false
strip_inline_codes: false
nfc: false
max_length: 250
exclude: []
clean:
  empty: true
  max_ratio: 3.0
  copies: true
  duplicates: true
  overlap: true
train:
- ../pairs.tsv
valid: []
corpora: []
hold_out: 1000
batch_tokens: 256
tokenizer:
  kind: bpe
  vocabulary_size: 380
  joint: true
  files: []
max_steps: 156
max_epochs: null
time_limit: null
valid_every: 150
log_every: 50
save_every: null
save_minutes: 10.0
save_each_epoch: false
keep_last: 1
keep_best: 1
best_metric: chrf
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
  console: true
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
  width: 16
  heads: 2
  feed_forward: 16
  activation: relu
  norm: pre
  positions: rotary
  query_key_norm: true
  tie_embeddings: all
  dropout: 0.1
optimizer:
  name: muon
  learning_rate: 0.03
  weight_decay: 0.1
  decay_embeddings: false
  beta_1: 0.9
  beta_2: 0.98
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
  smoothing: 0.1
  kl_divergence: false
validation:
  metrics:
  - bleu
  - chrf
  beam: 1
  tokenize: null
decoding:
  beam: 5
  length_penalty: 1.0
  max_length_ratio: 1.0
  no_repeat_ngram: 0
  batch_size: 64
  max_source_length: 256
  sample: false
  temperature: 1.0
  top_k: 0
  top_p: 1.0
  seed: 0
record:
  format_version: 1
  versions:
    kerasmt: 0.1.0
    python: 3.11.7
    tensorflow: 2.22.0
    keras: 3.16.0
    numpy: 2.4.6
    sentencepiece: 0.2.3
    sacrebleu: 2.6.0
  fingerprints:
  - of: train
    is: 46a829108e369dd59065451f5ed4aa079522664071dfa86d0b0b8a9ff727d1fa
  start_fingerprint: null
  schedule_steps: 156
