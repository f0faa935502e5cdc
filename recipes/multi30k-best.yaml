# Goes on from multi30k-both.yaml, into German only and with R-Drop. Train that one first, from the
# checkout's root, or give its folder to `--init-from`.
init_from: ../checkpoints/multi30k-both
train:
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.en
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.de
valid:
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.en
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.de
batch_tokens: 2048
max_epochs: 12
valid_every: 460 # Two epochs.
best_metric: bleu
loss:
  consistency: 3
optimizer:
  learning_rate: 0.01
validation:
  tokenize: none
