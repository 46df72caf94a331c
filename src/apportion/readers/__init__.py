"""Reading draws from files, with one module for each format."""

from apportion.readers.formats import read_draws

__all__ = ["read_draws"]
