model:
  rope_config: {rotary_theta: 10000} # Eole fails to fill in its own default.
  query_norm: true
  key_norm: true
  head_dim: 32
  embeddings:
    position_encoding_type: Rotary
    normalize: true
training:
  train_steps: 4000
  batch_size: 1024
  optim: adamw
  learning_rate: 0.0025
  adam_beta2: 0.98
  weight_decay: 0.05
  decay_method: cosine
  warmup_steps: 200
  max_grad_norm: 1
  param_init_method: normal # Xavier's starts far more slowly.
  param_init: 0.04
  dropout: [0.1]
  average_decay: 0.01
  bucket_size: 16384 # Less than the corpus, so that each epoch has other batches.
