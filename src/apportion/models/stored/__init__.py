"""Keeping finished runs on disk, so that an analysis can be killed and resumed."""
