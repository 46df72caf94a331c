"""Reading draws and distributions from files."""

from apportion.readers.formats import read_draws, read_inputs

__all__ = ["read_draws", "read_inputs"]
