"""Experiment trackers: one callback, and a client for each service."""
