"""Named inputs with a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints, Seed
from apportion.draws.draws import Categories, coded, labelled
from apportion.errors import InputError, as_whole
from apportion.joints.rules import Constraint
from apportion.joints.sampler import Sampler

if TYPE_CHECKING:
    from apportion.joints.checks.check import Check


class Joint(ABC):
    """A joint distribution of named inputs. Every study accepts one as its `inputs`."""

    names: tuple[str, ...]

    @property
    @abstractmethod
    def sampler(self) -> Sampler:
        """The distribution at the level of arrays."""

    @property
    @abstractmethod
    def description(self) -> str:
        """What this distribution is, in words."""

    @abstractmethod
    def independent(self) -> "Joint":
        """The same marginals, with no dependence."""

    @property
    def discrete(self) -> tuple[str, ...]:
        """The inputs that take some values repeatedly, and so have no Rosenblatt map."""
        return ()

    @property
    def categories(self) -> Categories:
        """The labels of each categorical input. Arrays number them from 0."""
        return {}

    @property
    def dependent(self) -> tuple[str, ...]:
        """The inputs that depend on another. Methods that assume independence refuse them."""
        return self.names

    @property
    def parts(self) -> Sequence["Joint"]:
        """The distributions that this one is built from."""
        return ()

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what was read and assumed, which a study passes on."""
        return tuple(note for part in self.parts for note in part.notes)

    @cached_property
    def files(self) -> Mapping[str, str]:
        """The SHA-256 of each file that it came from."""
        return {name: digest for part in self.parts for name, digest in part.files.items()}

    @property
    def has_rule(self) -> bool:
        """Whether its support rests on a user's function, which no file can hold."""
        return any(part.has_rule for part in self.parts)

    def conditionable(self, seed: int) -> "Joint":
        """This distribution or, if it has no exact conditionals, a large sample of it to learn them from."""
        return self

    def where(self, constraint: Constraint) -> "Joint":
        """This distribution, given that `constraint` holds. That changes the marginals and the correlations.

        `constraint` takes a DataFrame and says which rows are possible: `joint.where(lambda x: x.flow < x.output)`.
        """
        from apportion.joints.stated.constrained import Constrained  # which is itself a Joint

        return Constrained(self, constraint)

    def check(
        self,
        observed: Any = None,
        *,
        plausible: Constraint | Mapping[str, Constraint] | None = None,
        rng: Seed = None,
    ) -> "Check":
        """What this distribution implies: its marginals, its correlations on each scale, and its joint tails.

        Args:
            observed: data to compare the dependence with: a DataFrame of independent rows, or draws. It needs columns
                for at least two of the inputs. Rows with a missing value are left out.
            plausible: takes a DataFrame and says which rows are plausible; or several such rules, by name.
            rng: a seed or generator.
        """
        from apportion.joints.checks.check import check  # which knows every kind of Joint

        return check(self, observed, plausible, rng)

    def frame(self, rows: Floats) -> pd.DataFrame:
        """Rows as a model is given them."""
        return labelled(rows, self.names, self.categories)

    def supports(self, rows: Floats) -> Bools:
        """Which rows lie within the support."""
        return np.ones(rows.shape[:-1], bool)

    def sample(self, n: int, rng: Seed = None) -> pd.DataFrame:
        """`n` independent rows."""
        n = as_whole("n", n, least=0)
        return self.redraw(self.frame(np.tile(self.sampler.centre, (n, 1))), self.names, rng)

    def redraw(self, rows: pd.DataFrame, inputs: Sequence[str], rng: Seed = None) -> pd.DataFrame:
        """`rows`, with `inputs` drawn afresh given the other columns."""
        generator, free = np.random.default_rng(rng), self._columns(inputs)
        kept = np.setdiff1d(np.arange(len(self.names)), free)
        order, cut = np.concatenate([kept, free])[None], np.array([[len(kept)]])
        anchors = self._values(rows)
        result, waiting = anchors.copy(), np.arange(len(anchors))
        for _ in range(1_000):
            if not len(waiting):
                return self.frame(result).set_axis(rows.index)
            batch = waiting[:100_000]
            noise = generator.standard_normal((1, len(batch), 1, self.sampler.noise_size))
            result[batch] = self.sampler.redraw(anchors[None, batch], order, cut, noise)[0, :, 0, 0]
            waiting = np.concatenate([waiting[len(batch) :], batch[~self.supports(result[batch])]])
        raise InputError(f"Row {rows.index[waiting[0]]} lies outside the distribution. Pass rows that it could give.")

    def to_normal(self, rows: pd.DataFrame, order: Sequence[str] | None = None) -> pd.DataFrame:
        """The Rosenblatt variables of `rows`, as independent normal scores, one column per input of `order`."""
        names = list(self.names if order is None else order)
        scores = self.sampler.to_normal(self._values(rows), self._order(names))
        return pd.DataFrame(scores, index=rows.index, columns=names)

    def from_normal(self, scores: pd.DataFrame) -> pd.DataFrame:
        """The inverse of `to_normal`. The columns of `scores` give the order."""
        onto = np.tile(self.sampler.centre, (len(scores), 1))
        rows = self.sampler.from_normal(scores.to_numpy(float), self._order(list(scores.columns)), onto)
        return self.frame(rows).set_axis(scores.index)

    def __repr__(self) -> str:
        return f"<{self.description}; {len(self.names)} inputs>"

    def _columns(self, names: Sequence[str]) -> Ints:
        unknown = [name for name in names if name not in self.names]
        if unknown:
            raise InputError(f"`{unknown[0]}` is not an input. Choose from: {', '.join(self.names)}.")
        return np.array([self.names.index(name) for name in dict.fromkeys(names)], int)

    def _order(self, names: Sequence[str]) -> Ints:
        order = self._columns(names)
        if not len(order) == len(names) == len(self.names):
            raise InputError(f"An order names every input once: {', '.join(self.names)}.")
        return order

    def _values(self, rows: pd.DataFrame) -> Floats:
        missing = [name for name in self.names if name not in rows]
        if missing:
            raise InputError(f"The rows have no column `{missing[0]}`. They need: {', '.join(self.names)}.")
        return coded(rows, self.names, self.categories)
