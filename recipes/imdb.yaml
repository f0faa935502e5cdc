# Sentiment of whole film reviews: IMDB (Maas et al. 2011).
# Give --train and --valid as tables with the columns `text` and `label`.
task: classification
init_from: hf://distilbert/distilbert-base-uncased
freeze: token_embedding
max_length: 254 # 256 with the special tokens
batch_tokens: 4096
micro_batch_tokens: 2048
max_epochs: 1
keep_last: 1
log_every: 10
schedule:
  warmup_steps: 25
