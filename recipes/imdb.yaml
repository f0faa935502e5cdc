# Sentiment of whole film reviews: IMDB (Maas et al. 2011).
# Give --train and --valid as tables with the columns `text` and `label`.
task: classification
init_from: hf://distilbert/distilbert-base-uncased
# No gradient passes below the third of the six layers, which saves a fifth of the time.
freeze: [embedding, embeddings_layer_norm, transformer_layer_0, transformer_layer_1]
max_length: 190 # 192 with the special tokens. This suits a CPU; the encoder can read 510.
batch_tokens: 3072 # 16 long reviews
max_epochs: 1
keep_last: 1
log_every: 10
optimizer:
  learning_rate: 8e-5
schedule:
  warmup_steps: 25
