"""One scrambled Sobol' sequence, cut into blocks for the intervals.

Each block is itself evenly spread, and together they fill each other's gaps. So the estimate has the accuracy of the
whole sequence, and the spread between blocks errs on the wide side.
"""

import numpy as np
from scipy.special import ndtri

from apportion.arrays import Bools, Floats, Ints

LEAST_BLOCKS = 16  # their spread then has 15 degrees of freedom, which widens an interval by under a tenth
_MOST_ON_LATTICE = 256  # with more points, the sequence is the more accurate on effects that rise or fall


def points(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Normal scores. The same generator state gives the same first rows for any `count`."""
    return QuasiNormal(columns, 1, rng).take(count)[0]


def spread(count: int, centred: Bools, rng: np.random.Generator) -> Floats:
    """`points`, or a randomly shifted rank-1 lattice where they are few and not a power of two, and so leave gaps.

    Each block of a lattice is a smaller one, and its `centred` columns take the midpoints of their cells. It needs
    enough points to tell the columns apart.
    """
    steps = np.arange(1, min(count, _MOST_ON_LATTICE) // 2 + 1)
    steps = steps[np.gcd(steps, count) == 1]
    if count > _MOST_ON_LATTICE or count.bit_count() == 1 or len(steps) < 3 * len(centred):
        return points(count, len(centred), rng)
    order = np.arange(count).reshape(-1, len(block_starts(count))).T.ravel()
    cells = order * rng.permutation(steps)[:, None] % count
    # Column by column, the step that adds least to the worst-case error (Sloan and Reztsov 2002).
    kernel, product, chosen = (np.square(cells / count - 0.5) - 1 / 12) / 2, np.ones(count), []
    for _ in centred:
        chosen.append((kernel @ product).argmin())
        product *= 1 + kernel[chosen[-1]]
    shifted = (cells[chosen].T + rng.integers(count, size=len(centred))) % count
    return ndtri((shifted + np.where(centred, 0.5, rng.uniform(1e-6, 1 - 1e-6, len(centred)))) / count)


def whole_blocks(count: int) -> int:
    """The most rows, up to `count`, that make from 16 to 31 blocks with a power of two in each."""
    return count - count % _block_size(count)


def block_starts(count: int) -> Ints:
    return np.arange(0, whole_blocks(count), _block_size(count))


def block_sums(terms: Floats) -> Floats:
    return np.add.reduceat(terms, block_starts(len(terms)))


def _block_size(count: int) -> int:
    return 1 << max((count // LEAST_BLOCKS).bit_length() - 1, 0)


_BITS = 30


class QuasiNormal:
    """One scrambled Sobol' sequence, with a random digital shift for each replicate, as normal scores."""

    def __init__(self, columns: int, replicates: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc  # slow to import, and needed for stated distributions alone

        self._engine = qmc.Sobol(columns, bits=_BITS, rng=rng)
        self._shifts = rng.integers(2**_BITS, size=(replicates, 1, columns), dtype=np.uint32)

    def take(self, count: int) -> Floats:
        """The next `count` points of every replicate: (replicates, count, columns)."""
        # SciPy warns unless its first request is a power of two; the shifts keep any count unbiased.
        points = np.vstack([self._engine.random(1), self._engine.random(count - 1)])
        return ndtri((((points * 2**_BITS).astype(np.uint32) ^ self._shifts) + 0.5) / 2**_BITS)
