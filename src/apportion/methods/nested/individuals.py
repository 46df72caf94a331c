"""The individuals under each draw of the population values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, final

import numpy as np
import pandas as pd
from scipy.special import ndtr

from apportion.arrays import Floats
from apportion.draws import Draws, list_names
from apportion.errors import InputError
from apportion.joints import Joint

Part: TypeAlias = Joint | pd.DataFrame | Draws | Callable[[pd.Series], Joint]
Individual: TypeAlias = Part | Sequence[Part]


@final
@dataclass(frozen=True, eq=False)
class _Fixed:
    """One distribution for every population."""

    joint: Joint

    @property
    def names(self) -> tuple[str, ...]:
        return self.joint.names

    @property
    def noise_size(self) -> int:
        return self.joint.sampler.noise_size

    @property
    def description(self) -> str:
        return self.joint.description

    def rows(self, populations: pd.DataFrame, noise: Floats) -> pd.DataFrame:
        return self.joint.frame(self.joint.sampler.generate(noise).reshape(-1, len(self.names)))


@final
@dataclass(frozen=True, eq=False)
class _Conditional:
    """A distribution for each population. `example` fixes the columns."""

    function: Callable[[pd.Series], Joint]
    example: Joint

    @property
    def names(self) -> tuple[str, ...]:
        return self.example.names

    @property
    def noise_size(self) -> int:
        return self.example.sampler.noise_size

    description = "a distribution for each population"

    def rows(self, populations: pd.DataFrame, noise: Floats) -> pd.DataFrame:
        table, values = populations.to_numpy(), np.empty((*noise.shape[:2], len(self.names)))
        # Resampled draws repeat side by side, and each run of them needs one call.
        starts = np.flatnonzero(np.append(True, (table[1:] != table[:-1]).any(axis=1)))
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
            joint = _joint_at(self.function, pd.Series(table[start], populations.columns))
            sampler = joint.sampler
            if (joint.names, joint.categories, sampler.noise_size) != self._form:
                raise InputError(
                    f"`individual` gave a distribution of {list_names(self.names)} for one population, and one of "
                    f"another form, of {list_names(joint.names)}, for another. Return the same kind of distribution, "
                    "with the same inputs and categories in the same order, every time."
                )
            values[start:stop] = sampler.generate(noise[start:stop])
        return self.example.frame(values.reshape(-1, len(self.names)))

    @property
    def _form(self) -> tuple[Any, ...]:
        return self.names, self.example.categories, self.noise_size


@final
@dataclass(frozen=True, eq=False)
class _Table:
    """Whole rows of a table, drawn with replacement."""

    table: pd.DataFrame
    cumulative: Floats
    noise_size = 1

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.table.columns)

    @property
    def description(self) -> str:
        return f"rows resampled from a table of {len(self.table):,}"

    def rows(self, populations: pd.DataFrame, noise: Floats) -> pd.DataFrame:
        picks = np.searchsorted(self.cumulative, ndtr(noise.ravel()) * self.cumulative[-1])
        return self.table.take(picks).reset_index(drop=True)


@final
@dataclass(frozen=True, eq=False)
class Individuals:
    """The parts of `individual`, which are independent of each other given the population values."""

    parts: tuple[_Fixed | _Conditional | _Table, ...]

    @classmethod
    def of(cls, individual: Individual, populations: pd.DataFrame) -> "Individuals":
        """`populations` holds at least one row of population values."""
        given = individual if isinstance(individual, Sequence) and not isinstance(individual, str) else [individual]
        if not given:
            raise InputError("`individual` is empty. Give a distribution, a function or a table.")
        parts = tuple(_part(part, populations) for part in given)
        names = pd.Index([*populations.columns, *(name for part in parts for name in part.names)])
        if names.has_duplicates:
            raise InputError(
                f"`{names[names.duplicated()][0]}` is named twice among the population values and the individuals' "
                "own. The model sees them all, so give each its own name."
            )
        return cls(parts)

    @property
    def noise_size(self) -> int:
        return sum(part.noise_size for part in self.parts)

    @property
    def description(self) -> str:
        return "; ".join(f"{list_names(part.names)} from {part.description}" for part in self.parts)

    def rows(self, populations: pd.DataFrame, noise: Floats) -> pd.DataFrame:
        """What the model is given, for standard normal noise of shape (populations, individuals, `noise_size`)."""
        shares = np.split(noise, np.cumsum([part.noise_size for part in self.parts])[:-1], axis=2)
        shared = populations.take(np.repeat(np.arange(len(populations)), noise.shape[1])).reset_index(drop=True)
        own = [part.rows(populations, share) for part, share in zip(self.parts, shares, strict=True)]
        return pd.concat([shared, *own], axis=1)


def _part(part: Any, populations: pd.DataFrame) -> _Fixed | _Conditional | _Table:
    if isinstance(part, Joint):
        return _Fixed(part)
    if isinstance(part, Draws):
        return _Table(part.to_frame(), np.cumsum(np.ones(len(part)) if part.weights is None else part.weights))
    if isinstance(part, pd.DataFrame):
        if part.empty:
            raise InputError("The table of individuals is empty. Give it a row for each person.")
        if (gaps := part.isna().sum()).any():
            raise InputError(
                f"`{gaps.idxmax()}` is missing in {gaps.max():,} rows of the table of individuals. Fill them in, or "
                "leave out those rows or that column."
            )
        return _Table(part.rename(columns=str), np.arange(1.0, len(part) + 1))
    if callable(part):
        return _Conditional(part, _joint_at(part, populations.iloc[0]))
    raise InputError(
        f"`individual` cannot be a {type(part).__name__}. Give a joint distribution, a function from one row of "
        "population values to one, a DataFrame of covariates, or a list of these."
    )


def _joint_at(function: Callable[[pd.Series], Joint], row: pd.Series) -> Joint:
    try:
        joint = function(row)
    except Exception as error:
        shown = ", ".join(f"{name} = {value}" for name, value in row.iloc[:8].items())
        raise InputError(
            f"`individual` raised {type(error).__name__}: {error}\nIt was given the population values {shown}. It "
            "must return a distribution for every row that `population` can give."
        ) from error
    if not isinstance(joint, Joint):
        raise InputError(
            f"`individual` returned a {type(joint).__name__}. It must return a joint distribution, such as "
            "`LogNormal(...)` or `Copula(...)`."
        )
    return joint
