"""Models that run elsewhere. Importing this package does not import TensorFlow."""
