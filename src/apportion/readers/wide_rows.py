"""Cutting a few cells out of rows that have thousands, without making a string of each."""

from collections.abc import Iterator, Sequence

import numpy as np

from apportion.arrays import Bools, Ints
from apportion.readers.source import Line

_BATCH_CHARACTERS = 350_000  # Small enough to stay in the processor's cache.
_WORD = 64


def next_batch(lines: Iterator[Line]) -> list[Line]:
    batch, characters = [], 0
    for line in lines:
        batch.append(line)
        if (characters := characters + len(line[1])) > _BATCH_CHARACTERS:
            break
    return batch


def cut_cells(texts: Sequence[str], separator: str, width: int, wanted: Sequence[int]) -> list[list[str]] | None:
    """The wanted cells of each line, or None unless all are whole lines of `width` cells in ASCII, without quotes."""
    ends = np.cumsum([len(text) for text in texts])
    # The first character stands for the end of the line before, so that every cell lies between two marks.
    joined = "".join(["\n", *texts, " " * (-(ends[-1] + 1) % _WORD)])
    if not joined.isascii() or '"' in joined or texts[-1][-1] != "\n":
        return None
    marks = np.frombuffer(joined.encode(), np.uint8) == ord(separator)
    marks[0] = marks[ends] = True
    # Counting by machine words is several times quicker than listing every mark.
    counts = np.cumsum(np.bitwise_count(np.packbits(marks).view(np.uint64)), dtype=np.intp)
    if counts[-1] != len(texts) * width + 1:
        return None
    columns: Ints = np.array([*wanted, *(column + 1 for column in wanted), width])
    ranks = width * np.arange(len(texts))[:, None] + columns
    places = _positions(marks, counts, ranks.ravel()).reshape(ranks.shape)
    if (places[:, -1] != ends).any():
        return None
    starts, stops = (places[:, : len(wanted)] + 1).tolist(), places[:, len(wanted) : -1].tolist()
    return [[joined[start:stop] for start, stop in zip(*row, strict=True)] for row in zip(starts, stops, strict=True)]


def _positions(marks: Bools, counts: Ints, ranks: Ints) -> Ints:
    """Where the marks of these ranks are. `counts` has the number of marks up to the end of each word."""
    words = np.searchsorted(counts, ranks, side="right")
    inside = np.flatnonzero(marks.reshape(-1, _WORD)[words])
    last_of_word = np.cumsum(counts[words] - np.where(words, counts[words - 1], 0))
    return words * _WORD + inside[last_of_word - (counts[words] - ranks)] % _WORD
