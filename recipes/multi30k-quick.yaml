# multi30k.yaml, cut down to reach 39 validation BLEU as early as it can.
preset: tiny
train:
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.en
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.de
valid:
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.en
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.de
max_steps: 1000
valid_every: 10000 # Only at the end.
best_metric: bleu
average_decay: 0.98
model:
  dropout: 0.05
optimizer:
  adam_rate_ratio: 0.2
schedule:
  warmup_steps: 50
loss:
  sampled_share: 0.25
validation:
  tokenize: none
