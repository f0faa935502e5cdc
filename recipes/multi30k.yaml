# English to German image captions (Elliott, Frank, Sima'an and Specia 2016; for research use).
# The files are lower-cased and tokenized, as in the published results, so the model expects its
# input in that form: "a dog runs in the park ."
preset: tiny
train:
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.en
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.de
valid:
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.en
  - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.de
max_epochs: 12
best_metric: bleu
validation:
  tokenize: none
