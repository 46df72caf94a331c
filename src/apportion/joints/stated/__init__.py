"""Distributions that the user states, and tools for their correlations."""
