# Tiny Shakespeare with the settings of nanoGPT's full character model. It wants a GPU, and has
# NOT been run to the end.
task: lm
train: https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt
tokenizer:
  kind: character
model:
  decoder_layers: 6
  width: 384
  heads: 6
  feed_forward: 1536
  activation: gelu
  dropout: 0.2
lm:
  block_size: 256
  prompt: "ROMEO:"
batch_tokens: 16384 # 64 windows
max_steps: 5000
save_at_validation: improvement
optimizer:
  name: adamw
  learning_rate: 1e-3
  beta_1: 0.9
  beta_2: 0.99
  weight_decay: 0.1
schedule:
  kind: cosine
  warmup_steps: 100
  floor: 0.1 # down to 1e-4
clip_norm: 1
