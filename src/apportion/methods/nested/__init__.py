"""Uncertainty about a population against variability within it."""
