"""Distributions learned from draws."""
