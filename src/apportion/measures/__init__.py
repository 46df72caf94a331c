"""Variance-based indices: which rows to run, and what their outputs say."""
