"""Figures of results, made with Matplotlib but never with pyplot."""
