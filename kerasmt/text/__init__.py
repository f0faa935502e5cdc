"""From text to its translation, around any engine. No TensorFlow."""
