"""The training loop and its parts. Nothing here knows a task."""
