"""Finding the columns that are functions of others, as transformed parameters and generated quantities are."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander

from apportion.arrays import Floats
from apportion.draws.draws import Draws

MOST_COLUMNS = 200
_ROWS, _FEWEST_ROWS = 1_500, 30
_TOLERANCE = 1e-3  # Of a column's spread. Thin posterior ridges leave more, and six printed digits less.
_MOST_PARENTS, _MOST_TERMS, _HIGHEST_DEGREE = 8, 250, 12
_PAIRED_COLUMNS = 60


class Derived(NamedTuple):
    """`name` follows from `parents`, by a function of the given `kind`, to within `error` of its spread."""

    name: str
    parents: tuple[str, ...]
    kind: str
    error: float


class Search(NamedTuple):
    """What was found, and the varying numeric columns that there were too many of, or too few rows, to examine."""

    found: list[Derived]
    unexamined: list[str]


def find_derived(draws: Draws) -> Search:
    """Where several columns of a relation could be called derived, the last is."""
    numeric = [name for name in draws.names if name not in draws.categories]
    spaced = np.unique(np.linspace(0, len(draws) - 1, 20 * _ROWS).astype(int))
    frame = pd.DataFrame(draws.values[spaced], columns=list(draws.names))[numeric].drop_duplicates()
    frame = frame.sample(min(len(frame), _ROWS), random_state=0)
    varying = [name for name in frame.columns if frame[name].min() < frame[name].max()]
    count = min(MOST_COLUMNS, len(frame) // 3) if len(frame) >= _FEWEST_ROWS else 0
    frame = frame[varying[:count]]

    found: list[Derived] = []
    for search in (_linear, _monotone, _multiplicative, _smooth):
        if frame.shape[1] > 1:
            new = list(search(frame))
            frame = frame.drop(columns=[derived.name for derived in new])
            found += new
    return Search(sorted(found, key=lambda derived: varying.index(derived.name)), varying[count:])


def _standard(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    scaled = centred / np.maximum(np.abs(centred).max(axis=0), np.finfo(float).tiny)  # Squares could overflow.
    return scaled / np.maximum(scaled.std(axis=0), np.finfo(float).tiny)


def _linear(frame: pd.DataFrame, kind: str = "linear") -> Iterator[Derived]:
    values = _standard(frame.to_numpy())
    # The diagonal of R is what each column has left after regression on those before it.
    is_derived = np.abs(np.diag(np.linalg.qr(values, mode="r"))) < _TOLERANCE * np.sqrt(len(values))
    for target in np.flatnonzero(is_derived).tolist():
        before = np.flatnonzero(~is_derived[:target])
        slopes = np.linalg.lstsq(values[:, before], values[:, target])[0]
        error = float((values[:, target] - values[:, before] @ slopes).std())
        # With heavy tails, a few outliers that two columns share can pass for all of the spread.
        if error < _TOLERANCE * max(_bulk(values[:, target]), 0.1):
            parents = frame.columns[before[np.abs(slopes) > max(3 * error, 1e-9)]]
            yield Derived(frame.columns[target], tuple(parents), kind, error)


def _bulk(column: Floats) -> float:
    """The standard deviation that a normal with this column's central 80% would have."""
    return float(np.ptp(np.quantile(column, [0.1, 0.9])) / 2.56)


def _multiplicative(frame: pd.DataFrame) -> Iterator[Derived]:
    positive = frame.loc[:, (frame > 0).all() | (frame < 0).all()].abs()
    return _linear(positive.apply(np.log), "multiplicative") if positive.shape[1] > 1 else iter(())


def _monotone(frame: pd.DataFrame) -> Iterator[Derived]:
    """Steps and thresholds too, which no smooth function fits."""
    values, taken = frame.to_numpy(), set[int]()
    # A column that leaves its commonest value in only a few rows can be in order by chance.
    varied = np.array([len(frame) - frame[name].value_counts().iloc[0] >= 8 for name in frame])
    for parent in range(values.shape[1]):
        steps = np.diff(values[np.argsort(values[:, parent])], axis=0)
        tied = steps[:, parent] == 0
        # Rounding makes a few ties in the parent alone.
        follows = (steps[tied] != 0).sum(axis=0) <= 0.02 * len(steps)
        in_order = (steps[~tied] >= 0).all(axis=0) | (steps[~tied] <= 0).all(axis=0)
        for target in np.flatnonzero(in_order & follows & varied).tolist():
            if target != parent and not taken & {parent, target}:
                taken.add(target)
                yield Derived(frame.columns[target], (frame.columns[parent],), "monotone", 0.0)


def _smooth(frame: pd.DataFrame) -> Iterator[Derived]:
    """Polynomials in a few likely parents, judged on rows that they were not fitted to."""
    raw = frame.to_numpy()
    logged = np.log(raw, where=(raw > 0).all(axis=0), out=raw.copy())
    clipped = _standard(np.clip(raw, *np.quantile(raw, [0.005, 0.995], axis=0)))
    pool = list(range(raw.shape[1]))
    terms, factors = _candidate_terms(clipped)
    for target in reversed(range(raw.shape[1])):
        others = [column for column in pool if column != target]
        usable = np.isin(factors[:, 0], others) & np.isin(factors[:, 1], others)
        likely = _likely_parents(clipped[:, target], terms, factors, usable) if _bulk(raw[:, target]) else []
        for count in range(1, len(likely) + 1):
            parents = sorted(likely[:count])
            error = min(_polynomial_error(scale[:, parents], scale[:, target]) for scale in (raw, logged))
            if error < _TOLERANCE:
                pool.remove(target)
                needed = _needed(parents, target, (raw, logged))
                yield Derived(frame.columns[target], tuple(frame.columns[needed]), "smooth", error)
                break


def _needed(parents: list[int], target: int, scales: tuple[Floats, ...]) -> list[int]:
    for parent in list(parents):
        rest = [other for other in parents if other != parent]
        if rest and min(_polynomial_error(scale[:, rest], scale[:, target]) for scale in scales) < _TOLERANCE:
            parents = rest
    return parents


def _candidate_terms(values: Floats) -> tuple[Floats, np.ndarray]:
    """Powers of each column and products of pairs, one to a row, and the two columns that each is made of."""
    size = values.shape[1]
    pairs = list(combinations_with_replacement(range(min(size, _PAIRED_COLUMNS)), 2))
    left, right = np.array(pairs).T
    terms = np.column_stack([*(values**power for power in (1, 2, 3, 4)), values[:, left] * values[:, right]])
    factors = np.array([(column, column) for column in range(size)] * 4 + pairs)
    return np.ascontiguousarray(_standard(terms).T, dtype=np.float32), factors


def _likely_parents(target: Floats, terms: Floats, factors: np.ndarray, usable: np.ndarray) -> list[int]:
    """The columns in the terms that a greedy regression picks, or none if it explains little."""
    picked: list[int] = []
    residual = target
    for _ in range(3 * _MOST_PARENTS):
        scores = np.abs(terms @ residual.astype(np.float32)) * usable
        if scores.max() <= 4 * np.sqrt(len(target)) * max(residual.std(), 1e-4):  # No more than chance gives.
            break
        picked.append(int(scores.argmax()))
        chosen = terms[picked].T.astype(float)
        residual = target - chosen @ np.linalg.lstsq(chosen.T @ chosen, chosen.T @ target)[0]
    return list(dict.fromkeys(factors[picked].ravel().tolist()))[:_MOST_PARENTS] if residual.std() < 0.7 else []


def _polynomial_error(parents: Floats, target: Floats) -> float:
    """The error that three quarters of held-out rows stay within, as a share of the target's spread."""
    low, high = np.quantile(parents, [0.01, 0.99], axis=0)
    central = ((low <= parents) & (parents <= high)).all(axis=1)
    points, target = 2 * (parents[central] - low) / np.where(high > low, high - low, 1) - 1, target[central]
    fitted, size = 3 * len(target) // 4, parents.shape[1]
    degrees = [
        degree for degree in range(1, _HIGHEST_DEGREE + 1) if comb(size + degree, size) <= min(_MOST_TERMS, fitted / 3)
    ]
    if not degrees or not _bulk(target):
        return np.inf
    basis, total = np.ones((1, len(target))), np.zeros(1, int)
    for column in points.T:
        kept, power = np.nonzero(total[:, None] + np.arange(degrees[-1] + 1) <= degrees[-1])
        basis, total = basis[kept] * legvander(column, degrees[-1]).T[power], total[kept] + power
    target = (target - target.mean()) / _bulk(target)
    gram = basis[:, :fitted] @ basis[:, :fitted].T
    weights = np.linalg.solve(gram + 1e-13 * fitted * np.eye(len(gram)), basis[:, :fitted] @ target[:fitted])
    return float(np.quantile(np.abs(target[fitted:] - weights @ basis[:, fitted:]), 0.75))
