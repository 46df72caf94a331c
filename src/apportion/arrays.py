"""Names for the array types used throughout, and the thinning and counting of rows."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Bools: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None


def evenly_spaced(size: int, most: int) -> Ints:
    """At most `most` of `size` places, with the first and the last."""
    return np.linspace(0, size - 1, min(most, size)).round().astype(int)


def effective_rows(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted rows these are worth."""
    return weights.sum() ** 2 / np.square(weights).sum()
