"""Named inputs with a distribution, and the kinds of it that turn into each other.

Any `Joint` can be constrained, a constrained one learns its conditionals as a `Fitted`, and that is a `Joint` again.
The families that users state are in stated/, and the ways to learn a sampler in learned/.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from functools import cached_property
from itertools import count, islice
from os import PathLike
from pathlib import Path
from typing import Any, final

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints, Seed
from apportion.draws import Draws, as_draws
from apportion.draws.draws import Categories, coded, labelled
from apportion.draws.sample import Sample
from apportion.errors import InputError, as_whole
from apportion.joints.check import Check, check
from apportion.joints.learned.independence import blocks_of, unlinked
from apportion.joints.learned.packing import KIND, VERSION, pack
from apportion.joints.learned.samplers import Method, known_method, learner_of
from apportion.joints.rejection import LEAST_SHARE, Generator, within
from apportion.joints.rules import Constraint, satisfies
from apportion.joints.sampler import IndependentScores, Learned, Sampler, Trained
from apportion.joints.scales import Scaled, has_atoms
from apportion.joints.stated.families import Categorical, Empirical, as_marginals
from apportion.joints.stated.marginals import Marginal
from apportion.names import list_names
from apportion.randomness import as_seed, repeatable, stream
from apportion.storage import Record, write_archive

SAMPLE_ROWS = 50_000  # of a stated distribution, from which to learn conditionals that are not exact
_MARGINAL_ROWS = 200_000  # for marginals that are only implied: their quantiles then err by about 0.1%
_TRIAL_ROWS, _MOST_TRIALS = 20_000, 10  # enough to find 100 rows that meet the tightest constraint allowed
_ENOUGH_KEPT = 1_000  # rows that meet a constraint, which give its share to about 3%


class Joint(ABC):
    """A joint distribution of named inputs. Every study accepts one as its `inputs`."""

    names: tuple[str, ...]
    parts: Sequence["Joint"] = ()  # the distributions that this one is built from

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

    @cached_property
    def discrete(self) -> tuple[str, ...]:
        """The inputs that take some values repeatedly, and so have no Rosenblatt map."""
        return tuple(name for part in self.parts for name in part.discrete)

    @cached_property
    def categories(self) -> Categories:
        """The labels of each categorical input. Arrays number them from 0."""
        return {name: labels for part in self.parts for name, labels in part.categories.items()}

    @property
    def is_categorical(self) -> Bools:
        return np.isin(self.names, list(self.categories))

    @property
    def categorical_columns(self) -> list[int]:
        return [self.names.index(name) for name in self.categories]

    @property
    def dependent(self) -> tuple[str, ...]:
        """The inputs that depend on another. Methods that assume independence refuse them."""
        return self.names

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

    def known_marginals(self, *, before_constraints: bool = False) -> dict[str, Marginal]:
        """The marginals of the inputs for which they are stated."""
        return {}

    def known_dependence(self, measure: str) -> Floats:
        """The matrix of a scale of correlation, or of "tail_limit". NaN marks what only a sample can tell."""
        return np.full((len(self.names),) * 2, np.nan)

    def conditionable(self, seed: int) -> "Joint":
        """This distribution or, if it has no exact conditionals, a large sample of it to learn them from."""
        return self

    def where(self, constraint: Constraint) -> "Joint":
        """This distribution, given that `constraint` holds. That changes the marginals and the correlations.

        `constraint` takes a DataFrame and says which rows are possible: `joint.where(lambda x: x.flow < x.output)`.
        """

        return Constrained(self, constraint)

    def check(
        self,
        observed: Any = None,
        *,
        plausible: Constraint | Mapping[str, Constraint] | None = None,
        rng: Seed = None,
    ) -> Check:
        """What this distribution implies: its marginals, its correlations on each scale, and its joint tails.

        Args:
            observed: data to compare the dependence with: a DataFrame of independent rows, or draws. It needs columns
                for at least two of the inputs. Rows with a missing value are left out.
            plausible: takes a DataFrame and says which rows are plausible; or several such rules, by name.
            rng: a seed or generator.
        """
        return check(self, self.data if isinstance(self, Fitted) else None, observed, plausible, rng)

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
            raise InputError(f"`{unknown[0]}` is not an input. The inputs are {list_names(self.names, 20)}.")
        return np.array([self.names.index(name) for name in dict.fromkeys(names)], int)

    def _order(self, names: Sequence[str]) -> Ints:
        order = self._columns(names)
        if not len(order) == len(names) == len(self.names):
            raise InputError(f"An order names every input once: {list_names(self.names, 20)}.")
        return order

    def _values(self, rows: pd.DataFrame) -> Floats:
        missing = [name for name in self.names if name not in rows]
        if missing:
            raise InputError(f"The rows have no column `{missing[0]}`. They need: {list_names(self.names, 20)}.")
        return coded(rows, self.names, self.categories)


class Fitted(Joint):
    """A learned distribution. It keeps its draws, so that studies can check it and allow for their number.

    Attributes:
        data: the distinct draws, with their weights and folds.
    """

    def __init__(self, draws: Draws, method: Method, seed: int) -> None:
        self.names, self.draws, self.method, self.seed = draws.names, draws, known_method(method), seed
        self.data, self.categories, self.files = Sample.of(draws), draws.categories, draws.files
        self.learned: list[Learned] = []
        self._learner: Iterator[Learned] | None = None

    def candidates(self) -> Iterator[Learned]:
        """The fits of this method, the likeliest first. Each is made when it is first asked for."""
        for place in count():
            if place == len(self.learned):
                self.learned.extend(self._next_fit())
            if place == len(self.learned):
                return
            yield self.learned[place]

    def _next_fit(self) -> list[Learned]:
        if self.learned and isinstance(self.learned[-1], Trained):
            return []
        learn = learner_of(self.method)
        # A learner that is interrupted cannot carry on, so it is put back only once it has answered.
        learner, self._learner = self._learner, None
        learner = learner or islice(learn(self.data, stream(self.seed, "fit")), len(self.learned), None)
        with repeatable():
            fresh = list(islice(learner, 1))
        self._learner = learner
        return fresh

    @property
    def sampler(self) -> Sampler:
        return next(self.candidates()).whole

    @property
    def description(self) -> str:
        return next(self.candidates()).description

    @cached_property
    def discrete(self) -> tuple[str, ...]:
        return tuple(name for name, column in zip(self.names, self.data.rows.T, strict=True) if has_atoms(column))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = (*self.draws.notes, *self.draws.diagnostics.notes)
        if len(set(self.data.clusters)) == len(self.data.clusters):
            return notes
        return (*notes, "Because the chains disagree, the intervals come from the differences between whole chains.")

    def supports(self, rows: Floats) -> Bools:
        low, high = self.data.bounds
        return ((low <= rows) & (rows <= high)).all(axis=-1)

    @cached_property
    def dependent(self) -> tuple[str, ...]:
        """The inputs that the draws show to depend on another. Independent draws show a false link 1 time in 100."""
        if self.method == "independent":
            return ()
        linked = {j for block in blocks_of(self.data) if len(block) > 1 for j in block}
        return tuple(name for j, name in enumerate(self.names) if j in linked)

    def independent(self) -> "Fitted":
        if self.method == "independent":
            return self
        return Fitted(unlinked(self.draws, self.data, stream(self.seed, "independent")), "independent", self.seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit and its draws to one file, which `load_joint` opens with no training. Nothing is pickled."""

        next(self.candidates())
        write_archive(Path(path), KIND, VERSION, self.to_record())

    def to_record(self) -> Record:
        draws = {field.name: getattr(self.draws, field.name) for field in fields(Draws) if field.name != "origin"}
        draws["variables"] = [variable.to_record() for variable in self.draws.variables]
        return {"kind": "fitted", "draws": draws, "seed": self.seed, **pack(method=self.method, learned=self.learned)}


class Stated(Joint):
    """Where `obstacle` says that conditionals are not exact, they are learned from a large sample, and checked."""

    @property
    def obstacle(self) -> str:
        """What keeps the conditionals from being exact, as a noun phrase, or "" if nothing does."""
        return ""

    def draws(self) -> Draws | None:
        """Rows of this distribution built on the user's own draws, if it holds any. Their number limits a study."""
        return None

    def conditionable(self, seed: int) -> Joint:
        if not self.obstacle:
            return self
        draws = self.draws()
        if draws is None:
            rows = self._generated(SAMPLE_ROWS, stream(seed, "conditionable"))
            note = (
                f"The inputs follow {self.description}. There are no exact conditionals for {self.obstacle}, so they "
                f"were learned from {len(rows):,} of its rows, and checked as for any draws."
            )
            draws = Draws(
                self.names, rows, np.zeros(len(rows), int), notes=(*self.notes, note), categories=self.categories
            )
        else:
            draws = replace(draws, notes=(*draws.notes, f"The inputs follow {self.description}."))
        return _Sampled(self, replace(draws, files=dict(self.files)), seed)

    def sample(self, n: int, rng: Seed = None) -> pd.DataFrame:
        n = as_whole("n", n, least=0)
        return self.frame(self._generated(n, np.random.default_rng(rng)))

    def redraw(self, rows: pd.DataFrame, inputs: Sequence[str], rng: Seed = None) -> pd.DataFrame:
        if len(self._columns(inputs)) == len(self.names):
            return self.sample(len(rows), rng).set_axis(rows.index)
        joint = self._conditioned
        if isinstance(joint, _Sampled):
            joint = joint.reaching(self._values(rows))
        return Joint.redraw(joint, rows, inputs, rng)

    def to_normal(self, rows: pd.DataFrame, order: Sequence[str] | None = None) -> pd.DataFrame:
        return Joint.to_normal(self._conditioned, rows, order)

    def from_normal(self, scores: pd.DataFrame) -> pd.DataFrame:
        return Joint.from_normal(self._conditioned, scores)

    @cached_property
    def _conditioned(self) -> Joint:
        return self.conditionable(0)

    def _generated(self, count: int, rng: np.random.Generator) -> Floats:
        rows, sampler = np.empty((count, len(self.names))), self.sampler
        step = max(1, 2**21 // sampler.noise_size)
        for start in range(0, count, step):
            rows[start : start + step] = sampler.generate(
                rng.standard_normal((min(step, count - start), sampler.noise_size))
            )
        return rows


@final
class _Sampled(Fitted):
    """Learned from rows of `stated`, and kept within its support and its constraints."""

    def __init__(self, stated: Stated, draws: Draws, seed: int) -> None:
        super().__init__(draws, "auto", seed)
        self._stated, self._bounds, self.parts = stated, self.data.bounds, (stated,)

    def reaching(self, rows: Floats) -> "_Sampled":
        """The same fit, with a range that takes in `rows`, which may lie beyond those it was learned from."""
        next(self.candidates())  # so that the copy has no fitting of its own to do
        wider, both = copy(self), np.vstack([self._bounds, rows])
        wider._bounds = np.stack([both.min(axis=0), both.max(axis=0)])
        return wider

    def supports(self, rows: Floats) -> Bools:
        inside = np.array(((self._bounds[0] <= rows) & (rows <= self._bounds[1])).all(axis=-1))
        inside[inside] = self._stated.supports(rows[inside])
        return inside

    def independent(self) -> Joint:  # type: ignore[override]
        return self._stated.independent()


class OfMarginals(Stated):
    """Inputs whose `marginals` are given outright. They are independent, unless a subclass joins them by a copula."""

    def __init__(self, marginals: Mapping[str, Any]) -> None:
        self.marginals = as_marginals(marginals)
        self.names = tuple(self.marginals)

    @cached_property
    def sampler(self) -> Sampler:
        marginals = tuple(self.marginals.values())
        sampler = Scaled(marginals, self._scores() if self.dependent else IndependentScores(len(marginals)))
        return Generator(sampler.generate, sampler.size, sampler.noise_size) if self.obstacle else sampler

    def _scores(self) -> Sampler:
        """The joint distribution of the normal scores, where some inputs are dependent."""
        raise NotImplementedError

    @property
    def description(self) -> str:
        return "the stated marginals, independent"

    @property
    def dependent(self) -> tuple[str, ...]:
        return ()

    def independent(self) -> "OfMarginals":
        return self

    def known_marginals(self, *, before_constraints: bool = False) -> dict[str, Marginal]:
        return dict(self.marginals)

    def known_dependence(self, measure: str) -> Floats:
        linked = np.isin(self.names, self.dependent)
        return np.where(np.outer(linked, linked), np.nan, np.eye(len(linked)))

    @cached_property
    def discrete(self) -> tuple[str, ...]:
        return tuple(name for name, marginal in self.marginals.items() if marginal.discrete)

    @cached_property
    def categories(self) -> Categories:
        return {name: labels for name, own in self.marginals.items() if (labels := getattr(own, "labels", ()))}

    def supports(self, rows: Floats) -> Bools:
        low, high = np.transpose([marginal.support for marginal in self.marginals.values()])
        return ((low <= rows) & (rows <= high)).all(axis=-1)


class Implied(Stated):
    """A stated distribution whose marginals are not given, but follow from a function of other inputs."""

    def independent(self) -> Joint:
        """The marginals of a large sample, with no dependence."""
        if (draws := self.draws()) is not None:
            return Fitted(draws, "auto", 0).independent()
        rows = self._generated(_MARGINAL_ROWS, stream(0, "marginals"))
        return OfMarginals({name: self._marginal(name, own) for name, own in zip(self.names, rows.T, strict=True)})

    def _marginal(self, name: str, column: Floats) -> Marginal:
        if labels := self.categories.get(name):
            shares = np.bincount(column.astype(int), minlength=len(labels)) / len(column)
            return Categorical(dict(zip(labels, shares, strict=True)))
        return Empirical(column, interpolate=name not in self.discrete)


@final
class Constrained(Implied):
    """What `joint.where(constraint)` gives.

    Attributes:
        base: the distribution without the constraint.
        share: how much of it the constraint keeps, from a sample.
    """

    def __init__(self, base: Joint, constraint: Constraint) -> None:
        self.base, self.constraint, self.names, self.parts = base, constraint, base.names, (base,)
        rng, verdicts = stream(0, "constraint"), np.zeros(0, bool)
        while verdicts.sum() < _ENOUGH_KEPT and len(verdicts) < _MOST_TRIALS * _TRIAL_ROWS:
            verdicts = np.append(verdicts, satisfies(constraint, base.sample(_TRIAL_ROWS, rng)))
        self.share = float(verdicts.mean())
        if self.share < LEAST_SHARE:
            raise InputError(
                f"Only {verdicts.sum():,} of {len(verdicts):,} rows meet the constraint, and at least 1 in "
                f"{1 / LEAST_SHARE:,.0f} must. Check it against the distribution. For an exact relation, such as a "
                "fixed sum, build the inputs with Driven."
            )

    @cached_property
    def sampler(self) -> Sampler:
        return within(self.base.sampler, self.supports)

    @property
    def has_rule(self) -> bool:
        return True

    @property
    def description(self) -> str:
        percent = float(f"{100 * self.share:.2g}")
        return f"{self.base.description}, within a constraint that keeps about {percent:g}% of it"

    @property
    def obstacle(self) -> str:
        return "a constraint"

    def known_marginals(self, *, before_constraints: bool = False) -> dict[str, Marginal]:
        return self.base.known_marginals(before_constraints=True) if before_constraints else {}

    def supports(self, rows: Floats) -> Bools:
        inside = np.array(self.base.supports(rows))
        if inside.any():
            inside[inside] = satisfies(self.constraint, self.frame(rows[inside]))
        return inside

    def draws(self) -> Draws | None:
        if (draws := own_draws(self.base)) is None:
            return None
        kept = satisfies(self.constraint, draws.to_frame())
        note = f"The constraint removed {(~kept).sum():,} of the {len(kept):,} draws."
        return replace(draws.take(kept), notes=(*draws.notes, note))


def own_draws(joint: Joint) -> Draws | None:
    """The user's draws behind any joint, extended to all of its inputs."""
    return joint.draws if isinstance(joint, Fitted) else joint.draws() if isinstance(joint, Stated) else None


def supported(joint: Joint) -> Sampler:
    """The sampler of `joint`. A learned one is kept to the range of its draws."""
    return within(joint.sampler, joint.supports) if isinstance(joint, Fitted) else joint.sampler


def fit(draws: Any, method: Method = "auto", *, rng: Seed = None) -> Fitted:
    """Learn a joint distribution from draws.

    Args:
        draws: a `Draws`, a DataFrame, an array, or an ArviZ or xarray object.
        method: "auto" starts with a mixture; a study moves on to others, then a network, if an output shows a bias.
            "mixture" is a Gaussian mixture, with each input's scale, the independent blocks and the number of
            components chosen by held-out likelihood. "autoregressive" and "diffusion" are neural networks; pass
            `Autoregressive(...)` or `Diffusion(...)` to change their settings. "vine" is a vine copula.
            "gaussian-copula" keeps only the marginals and one correlation per pair, and "independent" only the
            marginals.
        rng: a seed or generator.
    """
    joint = Fitted(as_draws(draws), method, as_seed(rng))
    next(joint.candidates())
    return joint
