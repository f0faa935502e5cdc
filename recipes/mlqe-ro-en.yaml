# Quality of Romanian-English machine translation: MLQE-PE (Fomicheva et al. 2020; CC0).
# Give --train and --valid as the stems of its files, such as ro-en/train for ro-en/train.mt.
# The files of its post-editing archive, and the table of its direct-assessments archive
# (train.roen.df.short.tsv), go in one folder.
task: quality
init_from: hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
freeze: token_embedding # Four fifths of the weights, for 250,000 pieces that mostly never occur.
quality:
  score: da_z
max_epochs: 2
keep_last: 1
optimizer:
  learning_rate: 1e-4
schedule:
  warmup_steps: 50
