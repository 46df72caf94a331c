"""Distributions that the user states."""
