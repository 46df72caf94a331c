"""Checking a joint distribution against its statement, against rules of plausibility, and against data."""
