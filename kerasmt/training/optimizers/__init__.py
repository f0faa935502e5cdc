"""The optimizers that a run's settings name."""
