"""Cutting a round of runs into batches."""

from collections.abc import Iterator

_MOST_BYTES = 2**20  # of inputs; a model's working arrays are often hundreds of times larger
_FIRST_SIZE = 4
_GROWTH = 8
_BATCHES_PER_ROUND = 16
_SECONDS_PER_BATCH = 0.2


def fixed_spans(count: int, size: int) -> Iterator[slice]:
    """Batches of the size that the user chose."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def growing_spans(count: int, width: int) -> Iterator[slice]:
    """Batches for a vectorised model, small at first so that a mistake shows at once.

    They depend on neither the clock nor the workers, because a batch's rows fail together, and may share a solver's
    steps. Sizes are powers of two, so that a compiled model sees few shapes.
    """
    largest = max(min(count // _BATCHES_PER_ROUND, _most_rows(width)), 2 * _FIRST_SIZE)
    largest = 1 << (largest.bit_length() - 1)
    start, size = 0, _FIRST_SIZE
    while start < count:
        # Never leave one row alone: `squeeze` and its like would change the shape of its output.
        stop = count if count - start <= size + 1 else start + size
        yield slice(start, stop)
        start, size = stop, min(size * _GROWTH, largest)


class Pace:
    """Batches for a one-row model, each lasting a moment. Its results cannot depend on how its rows are grouped."""

    def __init__(self) -> None:
        self._size = 1

    def record(self, runs: int, seconds: float) -> None:
        """Learn the model's speed from a finished batch."""
        self._size = max(1, int(min(runs * _GROWTH, runs * _SECONDS_PER_BATCH / max(seconds, 1e-9))))

    def spans(self, count: int, width: int) -> Iterator[slice]:
        """Each span is sized by what has been recorded when it is asked for."""
        start = 0
        while start < count:
            stop = min(start + min(self._size, _most_rows(width)), count)
            yield slice(start, stop)
            start = stop


def _most_rows(width: int) -> int:
    return max(1, _MOST_BYTES // (8 * max(width, 1)))
