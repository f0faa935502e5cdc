# Sentiment of film-review sentences: SST-2 (Socher et al. 2013; Pang and Lee 2005).
# Give --train and --valid as tables with the columns `text` and `label`.
task: classification
init_from: hf://distilbert/distilbert-base-uncased
# No gradient passes below the third of the six layers, which saves a fifth of the time.
freeze: [embedding, embeddings_layer_norm, transformer_layer_0, transformer_layer_1]
max_epochs: 2
valid_every: 100
keep_last: 1
optimizer:
  learning_rate: 8e-5
schedule:
  warmup_steps: 30
