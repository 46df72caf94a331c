"""One scrambled Sobol' sequence, cut into blocks for the intervals.

Each block is itself evenly spread, and together they fill each other's gaps. So the estimate has the accuracy of the
whole sequence, and the spread between blocks errs on the wide side.
"""

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.measures.anchors import QuasiNormal

LEAST_BLOCKS = 16


def points(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Normal scores. The same generator state gives the same first rows for any `count`."""
    return QuasiNormal(columns, 1, rng).take(count)[0]


def whole_blocks(count: int) -> int:
    """The most rows, up to `count`, that make from 16 to 31 blocks with a power of two in each."""
    return count - count % _block_size(count)


def block_starts(count: int) -> Ints:
    return np.arange(0, whole_blocks(count), _block_size(count))


def block_sums(terms: Floats) -> Floats:
    return np.add.reduceat(terms, block_starts(len(terms)))


def _block_size(count: int) -> int:
    return 1 << max((count // LEAST_BLOCKS).bit_length() - 1, 0)
