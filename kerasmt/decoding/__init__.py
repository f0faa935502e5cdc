"""Search and sampling over a model's cached decoder."""
