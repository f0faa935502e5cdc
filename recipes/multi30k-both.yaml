# multi30k.yaml, wider and in both directions. It writes German, or English with `--tag en`.
preset: tiny
corpora:
  - files:
      - &english https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.en
      - &german https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.de
  - files: [*german, *english]
    tag: en
valid:
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.en
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.de
max_epochs: 15
valid_every: 1419 # Three epochs.
best_metric: bleu
model:
  width: 192
  feed_forward: 512
  dropout: 0.2
optimizer:
  learning_rate: 0.02
validation:
  tokenize: none
