"""Keras layers and models. No files and no loop."""
