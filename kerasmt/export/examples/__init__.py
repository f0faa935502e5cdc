"""The `example.py` of each format. Each is copied as it is, and must stand alone."""
