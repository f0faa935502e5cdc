# Sentiment of film-review sentences: SST-2 (Socher et al. 2013; Pang and Lee 2005).
# Give --train and --valid as tables with the columns `text` and `label`.
task: classification
init_from: hf://distilbert/distilbert-base-uncased
freeze: token_embedding
max_epochs: 1
valid_every: 100
keep_last: 1
schedule:
  warmup_steps: 20
