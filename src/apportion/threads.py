"""Work shared between the cores. Results come back in order, so they are the same for any number of cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from loky import cpu_count

Task = TypeVar("Task")
Answer = TypeVar("Answer")


def thread_count() -> int:
    """The cores that this process may use, or fewer if OMP_NUM_THREADS says so."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), cpu_count())) if asked.isdecimal() else cpu_count()


def in_threads(function: Callable[[Task], Answer], tasks: Iterable[Task]) -> Iterator[Answer]:
    """Like `map`. Few tasks wait at a time, so memory stays bounded and an interruption is prompt."""
    if (count := thread_count()) == 1:
        yield from map(function, tasks)
        return
    with ThreadPoolExecutor(count, "apportion") as pool:
        waiting: deque[Future[Answer]] = deque()
        for task in tasks:
            waiting.append(pool.submit(copy_context().run, function, task))  # the context holds NumPy's error state
            if len(waiting) > 2 * count:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
