"""Callbacks that show a run: the console, TensorBoard, files and trackers."""
