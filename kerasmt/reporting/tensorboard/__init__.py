"""What a run shows on TensorBoard."""
