"""Frozen results, and how they are saved."""
