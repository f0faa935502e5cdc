"""Published models, read from Hugging Face's format. Nothing here needs TensorFlow."""
