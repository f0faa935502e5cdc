# A character model of Tiny Shakespeare (compiled by Andrej Karpathy; public-domain text), at the
# size and budget of nanoGPT's CPU example.
task: lm
train: https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt
tokenizer:
  kind: character
model:
  decoder_layers: 4
  width: 128
  heads: 4
  feed_forward: 512
  dropout: 0
lm:
  block_size: 64
  prompt: "ROMEO:"
batch_tokens: 768 # 12 windows
max_steps: 2000
valid_every: 500
