"""The table of draws that every analysis of a sample starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.arrays import Floats, Ints
from apportion.coordinates import Variable
from apportion.draws.diagnostics import Diagnostics, diagnose
from apportion.draws.order import WarmUp, find_warm_up
from apportion.errors import InputError
from apportion.names import Patterns, count_of, list_names, match_names, require_unique

Categories: TypeAlias = Mapping[str, Sequence[str | int | float | bool]]


@dataclass(frozen=True, eq=False)
class Origin:
    """The table that draws came from: the index of all its rows and, by position, the chain and draw of those used."""

    index: pd.Index
    labels: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Draws:
    """Draws of the inputs, one row each. Made by `read_draws` from files, and by `as_draws` from other objects.

    Attributes:
        names: The inputs' names.
        values: Finite numbers, of shape (draws, inputs).
        chains: Each row's chain, counted from 0. A chain's rows are together, in the order they were drawn.
        weights: Each row's positive weight, or None if all rows count equally.
        notes: Sentences that say what was read, what was left out, and why.
        chain_labels: What the source calls each chain. Without them, messages count chains from 1.
        source_rows: Each row's position in the table it came from, or None if no row was moved or left out.
        categories: The labels of each categorical input, in order of first appearance. `values` numbers them from 0.
        files: The SHA-256 of each file that the draws were read from, by its name.
        ensemble: Whether the chains are an ensemble's walkers, which are not independent of each other.
        origin: What matching outputs to the draws needs to know of their table. It is not saved.
        variables: The labelled arrays that the columns came from, with their coordinates.
    """

    names: tuple[str, ...]
    values: Floats
    chains: Ints
    weights: Floats | None = None
    notes: tuple[str, ...] = ()
    chain_labels: tuple[str, ...] = ()
    source_rows: Ints | None = None
    categories: Categories = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    ensemble: bool = False
    origin: Origin | None = None
    variables: tuple[Variable, ...] = ()

    def __post_init__(self) -> None:
        require_unique(self.names, "the draws")
        rows = len(self.chains)
        if self.values.shape != (rows, len(self.names)):
            raise InputError(
                f"{rows} chain numbers and {len(self.names)} names need values of shape {(rows, len(self.names))}; "
                f"got {self.values.shape}."
            )
        if not self.values.size:
            raise InputError("Draws need at least one row and one column.")
        if not np.isfinite(self.values).all():
            raise InputError("Draws must be finite. Remove the rows that hold NaN or infinity.")
        if self.chains[0] != 0 or not np.isin(np.diff(self.chains), (0, 1)).all():
            raise InputError("Chains must be numbered from 0, with each chain's rows together. `as_draws` does this.")
        weights = self.weights
        if weights is not None and not (weights.shape == (rows,) and ((weights > 0) & np.isfinite(weights)).all()):
            raise InputError(f"Weights must be {rows} positive numbers, one for each draw.")

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<Draws: {self.describe()}>"

    def describe(self) -> str:
        """A phrase such as "400 draws in 4 chains of 2 inputs (`a` and `b`)"."""
        draws = count_of(len(self), "draw" if self.weights is None else "weighted draw")
        chains = f" in {self.chains[-1] + 1:,} chains" if self.chains[-1] else ""
        return f"{draws}{chains} of {count_of(len(self.names), 'input')} ({list_names(self.names)})"

    def to_frame(self) -> pd.DataFrame:
        """A copy of the input columns."""
        return labelled(self.values.copy(), self.names, self.categories)

    def select(self, patterns: Patterns) -> "Draws":
        """The same draws with only the columns that `patterns` match (see `match_names`)."""
        names = match_names(self.names, patterns)
        values = self.values[:, pd.Index(self.names).get_indexer(pd.Index(names))]
        categories = {name: labels for name, labels in self.categories.items() if name in names}
        return replace(self, names=tuple(names), values=values, categories=categories)

    def take(self, rows: ArrayLike) -> "Draws":
        """Only the rows that a mask or a sorted index picks. Chains left empty are dropped."""
        picks = np.asarray(rows)
        positions = np.arange(len(self))[picks if picks.size else []]
        if (np.diff(positions) < 0).any():
            raise InputError("Rows must be taken in increasing order, so that each chain stays in draw order.")
        kept, chains = np.unique(self.chains[positions], return_inverse=True)
        labels = self._labels()
        return replace(
            self,
            values=self.values[positions],
            chains=chains,
            weights=None if self.weights is None else self.weights[positions],
            chain_labels=tuple(labels[chain] for chain in kept),
            source_rows=positions if self.source_rows is None else self.source_rows[positions],
        )

    @cached_property
    def warm_up(self) -> WarmUp:
        """The rows of warm-up that nothing marks, but that the chains' paths give away. Analyses leave them out."""
        numeric = [place for place, name in enumerate(self.names) if name not in self.categories]
        values = self.values[:, numeric] if self.categories else self.values
        return find_warm_up(values, [self.names[place] for place in numeric], self.chains)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """How much the draws are worth without `warm_up`, and whether their chains agree."""
        used = self.take(~self.warm_up.rows) if self.warm_up.rows.any() else self
        frame = labelled(used.values, used.names, {})
        found = diagnose(frame, used.chains, used.weights, used._labels(), used.categories, used.ensemble)
        return replace(found, notes=(*self.warm_up.notes, *found.notes))

    def _labels(self) -> tuple[str, ...]:
        return self.chain_labels or tuple(str(chain + 1) for chain in range(self.chains[-1] + 1))


def labelled(values: Floats, names: Sequence[str], categories: Categories) -> pd.DataFrame:
    """Rows as a user or a model is given them. In arrays, a categorical input's labels are numbered from 0."""
    frame = pd.DataFrame(values, columns=list(names), copy=False)
    for name, labels in categories.items():
        frame[name] = pd.Series(list(labels)).take(frame[name].to_numpy().astype(int)).to_numpy()
    return frame


def coded(frame: pd.DataFrame, names: Sequence[str], categories: Categories) -> Floats:
    """The inverse of `labelled`."""
    codes = {name: pd.Index(labels).get_indexer(pd.Index(frame[name])) for name, labels in categories.items()}
    for name, column in codes.items():
        if (column < 0).any():
            unknown = frame[name].iloc[int(np.argmin(column))]
            raise InputError(f"`{name}` has no category {unknown!r}. Choose from: {list(categories[name])}.")
    return frame[list(names)].assign(**codes).to_numpy(float)
