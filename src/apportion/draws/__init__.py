"""Draws: rows of input values with their chains and weights, from whatever object holds them."""

from apportion.draws.convert import as_draws
from apportion.draws.diagnostics import Diagnostics
from apportion.draws.draws import Draws
from apportion.names import Patterns, list_names, match_names

__all__ = ["Diagnostics", "Draws", "Patterns", "as_draws", "list_names", "match_names"]
