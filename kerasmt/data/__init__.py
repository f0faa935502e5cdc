"""Readers, cleaning, tokenizers, the encoded store and batching. No TensorFlow."""
