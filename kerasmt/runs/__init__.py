"""A run's folder, its lock and its mirror. No TensorFlow."""
