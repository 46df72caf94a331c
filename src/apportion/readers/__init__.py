"""Reading draws and distributions from files, with one module for each format."""

from apportion.readers.formats import read_draws
from apportion.readers.inputs import read_inputs

__all__ = ["read_draws", "read_inputs"]
