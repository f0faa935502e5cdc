"""A run's mirror in remote storage."""
