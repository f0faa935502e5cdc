"""Each task joins data, a model, a loss and metrics for the trainer."""
