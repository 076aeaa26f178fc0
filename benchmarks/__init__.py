"""Measurements of speed and of growth with size."""
