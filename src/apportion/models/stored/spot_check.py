"""Running a few stored rows again, to catch the changes to a model that its code and files do not show."""

import logging
from collections.abc import Callable

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.models.outputs import Outputs

_ROWS = 4
_REPLAYS = 3
_TOLERANCE = 1e-6  # another machine may round differently


def has_changed(stored: Outputs, run: Callable[[Ints], Outputs], first_batch: int) -> bool:
    """Whether the model repeatably gives other outputs than it did. It never costs more runs than `stored` saves.

    Args:
        stored: the outputs that are about to be reused.
        run: the model's outputs now, at these positions in `stored`.
        first_batch: how many of the first rows were run in one call.
    """
    saved = len(stored.values)
    picks = np.arange(min(_ROWS, saved // _REPLAYS))
    if not len(picks):
        return False
    live = run(picks)
    if _agree(live, stored, picks):
        return False
    if not all(_agree(run(picks), live, picks) for _ in range(_REPLAYS - 1)):
        logging.getLogger("apportion").warning(
            "The model is stochastic, so its stored runs can be checked only by its code and files. If anything else "
            "that it depends on has changed, remove them."
        )
        return False
    if len(picks) < first_batch <= saved - _REPLAYS * len(picks):
        # A solver that shares its steps across a batch gives the same numbers only for the same batch.
        return not _agree(run(np.arange(first_batch)), stored, np.arange(first_batch))
    return True


def _agree(live: Outputs, earlier: Outputs, picks: Ints) -> bool:
    if live.names and earlier.names and set(live.names) != set(earlier.names):
        return False
    names = live.names or earlier.names
    now, before = _finite(live.ordered(names)), _finite(earlier.ordered(names)[picks])
    scale = np.nan_to_num(np.abs(before)).max(axis=0)
    return bool(np.isclose(now, before, rtol=_TOLERANCE, atol=_TOLERANCE**2 * scale, equal_nan=True).all())


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
