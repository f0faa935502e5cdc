"""Devices, precision, replicas, and how several hosts work together."""
