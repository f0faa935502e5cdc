model:
  rope_config: {} # Eole fails to fill in its own default.
  embeddings:
    position_encoding_type: Rotary
    normalize: true
training:
  train_steps: 2400
  optim: adamw
  learning_rate: 0.004
  adam_beta2: 0.98
  weight_decay: 0.05
  decay_method: cosine
  warmup_steps: 200
  max_grad_norm: 1
  param_init_method: xavier_uniform
  dropout: [0.1]
  average_decay: 0.01
  bucket_size: 16384 # Less than the corpus, so that each epoch has other batches.
