"""Encoded text as batches, in an order that the seed decides."""
