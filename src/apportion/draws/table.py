"""What every source of draws is turned into before it is checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.draws.roles import Roles
from apportion.errors import InputError

MOST_VALUES = 200_000_000

# Given a source's column names and what to call the source, says which columns to read.
ChooseColumns: TypeAlias = Callable[[Sequence[str], str], Roles]


@dataclass(frozen=True)
class Table:
    """One file or object.

    Attributes:
        locate: Turns a row's position into words, such as "line 7 of fit.csv".
        files: The SHA-256 of each file that went into it.
        ensemble: Whether its chains are walkers that move by each other's positions.
        has_burn_in: Whether its program saves the burn-in among the draws, unmarked.
    """

    source: str
    frame: pd.DataFrame
    roles: Roles
    locate: Callable[[int], str]
    notes: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    ensemble: bool = False
    has_burn_in: bool = False


def require_room(source: str, rows: int, columns: int) -> None:
    """Refuse, before reading them, more values than memory is likely to hold."""
    if rows * columns > MOST_VALUES:
        raise InputError(
            f"{source} has about {rows * columns:,} values to read, and the limit is {MOST_VALUES:,}. "
            "Name the inputs with `select=` (`--inputs` on the command line), or thin the draws."
        )


def divergence_notes(source: str, diverging: ArrayLike) -> list[str]:
    """A warning if any of a Hamiltonian sampler's transitions diverged."""
    flags = np.asarray(diverging, dtype=float) > 0
    note = (
        f"In {source}, {flags.sum():,} of {flags.size:,} transitions diverged, so the draws may miss part of the "
        "posterior. They were all kept."
    )
    return [note] if flags.any() else []
