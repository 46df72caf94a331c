"""Matching stored runs to the rows of an analysis."""

from collections.abc import Sequence

import numpy as np

from apportion.arrays import Ints
from apportion.models.stored.journal import Entry

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that different places give different tags


class Stock:
    """Runs from earlier attempts. Each is handed out once, so a repeated row never gets the same run twice.

    A row takes the run that has its inputs and its place in the analysis, or failing that any run with its inputs.
    The first rule makes a stochastic model's numbers repeat, and the second serves a larger budget.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.names = next((entry.outputs.names for entry in entries if entry.outputs.names), ())
        self.values = np.concatenate([entry.outputs.ordered(self.names) for entry in entries])
        self._keys = np.concatenate([entry.keys for entry in entries])
        tags = _tags(self._keys, np.concatenate([entry.places for entry in entries]))
        self._by_tag = np.argsort(tags, kind="stable")
        self._sorted_tags = tags[self._by_tag]
        self._by_key = np.argsort(self._keys, kind="stable")
        self._free = np.ones(len(tags), bool)

    def take(self, keys: Ints, places: Ints) -> Ints:
        """For each row, its position in `values`, or -1."""
        tags = _tags(keys, places)
        spots = np.minimum(np.searchsorted(self._sorted_tags, tags), len(self._by_tag) - 1)
        found = self._by_tag[spots]
        found[(self._sorted_tags[spots] != tags) | (self._keys[found] != keys) | ~self._free[found]] = -1
        self._free[found[found >= 0]] = False
        if (found < 0).any():
            found[found < 0] = self._take_any(keys[found < 0])
        return found

    def _take_any(self, keys: Ints) -> Ints:
        found = np.full(len(keys), -1)
        self._by_key = self._by_key[self._free[self._by_key]]
        if len(self._by_key):
            order = np.argsort(keys, kind="stable")
            wanted, held = keys[order], self._keys[self._by_key]
            turns = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)  # among rows with equal inputs
            spots = np.searchsorted(held, wanted) + turns
            there = (spots < len(held)) & (held[np.minimum(spots, len(held) - 1)] == wanted)
            found[order[there]] = self._by_key[spots[there]]
            self._free[found[found >= 0]] = False
        return found


def _tags(keys: Ints, places: Ints) -> Ints:
    return keys ^ (places.astype(np.uint64) * _SPREAD)
