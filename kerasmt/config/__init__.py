"""Typed, frozen, validated settings, one module for each group, and the presets."""
