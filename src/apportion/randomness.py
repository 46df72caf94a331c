"""One seed per study, and a separate stream from it for each stage."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from apportion.arrays import Seed
from apportion.errors import InputError


def as_seed(rng: Seed) -> int:
    """A whole number that stands for `rng`, so that a result can record it."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"The seed must be a whole number from 0 up, or a NumPy generator; got {rng!r}.") from error
    return int(rng) if isinstance(rng, int | np.integer) else int(generator.integers(2**32))


def stream(seed: int, *stage: str | int) -> np.random.Generator:
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in stage]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@contextmanager
def repeatable() -> Iterator[None]:
    """Linear algebra on one thread: sums then round alike on any number of cores, and small matrices run faster."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
