# The Transformer base of "Attention Is All You Need" (Vaswani et al. 2017), English to German.
#
# NOT RUN IN FULL. These are the paper's settings; no score is claimed for them here.
#
# Put the WMT14 news task's data, as plain untokenized text, into wmt14/ beside this file: Europarl
# v7, Common Crawl and News Commentary v9 joined into train.*, and newstest2013 and newstest2014.
#
# Unlike in the paper, the subwords are SentencePiece's, the norms are RMS norms, the layers have no
# biases, and a moving average of the weights replaces the mean of the last five checkpoints.
preset: base
train: [wmt14/train.en, wmt14/train.de]
valid: [wmt14/newstest2013.en, wmt14/newstest2013.de]
exclude: [wmt14/newstest2014.en, wmt14/newstest2014.de]
tokenizer:
  vocabulary_size: 37000
model:
  norm: post
  positions: sinusoidal
  query_key_norm: false
batch_tokens: 25000
max_steps: 100000
optimizer:
  name: adam
  learning_rate: 0.0007  # (512 * 4000) ** -0.5
  weight_decay: 0
  options: {epsilon: 1.0e-9}
schedule:
  kind: inverse_sqrt
  warmup_steps: 4000
valid_every: 2000
best_metric: bleu
decoding:
  beam: 4
