"""Scores of translations, labels and tags, and their significance. No TensorFlow."""
