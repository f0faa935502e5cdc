"""What a run shows on stderr."""
