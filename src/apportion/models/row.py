"""The argument of a model that takes one run at a time."""

from collections.abc import Iterator, KeysView, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Row:
    """One run's inputs: `row["cl"]`, `row.cl`, `row[0]`, `cl, v = row`, `f(**row)` and `np.asarray(row)` all work.

    It reads like a pandas Series, which would cost more to make than many models do to run.
    """

    __slots__ = ("_positions", "_values")

    def __init__(self, positions: Mapping[str, int], values: Sequence[Any]) -> None:
        self._positions = positions
        self._values = values

    def __getitem__(self, key: str | int | slice) -> Any:
        return self._values[self._positions[key] if isinstance(key, str) else key]

    def __getattr__(self, name: str) -> Any:
        # Copying and unpickling look up private names before the slots are filled.
        if name.startswith("_") or name not in self._positions:
            raise AttributeError(f"the row has no column {name!r}", name=name, obj=self)
        return self[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # Beside a text label, NumPy would turn the numbers into text too.
        has_text = dtype is None and any(isinstance(value, str) for value in self._values)
        return np.array(self._values, dtype=object if has_text else dtype)

    def __repr__(self) -> str:
        return f"Row({', '.join(f'{name}={self[name]!r}' for name in self._positions)})"

    def keys(self) -> KeysView[str]:
        """The names of the inputs, in order."""
        return self._positions.keys()
