"""Indices from plain rows and their outputs, with no special design."""
