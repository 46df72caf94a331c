"""The Hilbert-Schmidt independence criterion, with its test of independence.

The Gaussian kernel of one column has a low rank, so HSIC is the squared norm of a small covariance matrix of features,
and costs time in proportion to the rows rather than to their square.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from apportion.arrays import Floats, Seed
from apportion.draws.sample import Sample, mid_ranks
from apportion.intervals import Interval, dominated, from_deletions
from apportion.joints.rules import Constraint
from apportion.methods.given_data.api import FEWEST_ROWS, as_false_positives
from apportion.models import ModelLike
from apportion.names import Patterns, list_names
from apportion.randomness import repeatable
from apportion.report.glossary import Measure
from apportion.results.result import Result
from apportion.study.intake import require_one
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.study.sampling import MOST_VALUES, Supply

_USUAL_RUNS = 10_000  # half-widths are then about 0.01
_KERNEL_ERROR, _MOST_FEATURES = 1e-7, 256  # a normal column needs about 20 features
_FLIPS = 9_999  # so that the least p-value is 0.0001
_WIDER = 1.05  # the step in bandwidth that shows how the index depends on it
_MEASURE = Measure("HSIC", "HSIC", "how strongly the output depends on the input in any way, from 0 to 1", "distance")


@method(measures={"hsic": _MEASURE})
def hsic(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    false_positives: float = 0.05,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Screen inputs for any dependence of the output on them, from 0 to 1 (Gretton and others 2005; Da Veiga 2015).

    The index is HSIC(X, Y) / sqrt(HSIC(X, X) HSIC(Y, Y)), with Gaussian kernels as wide as each column's standard
    deviation. A categorical input's kernel is 1 for equal labels, and a column whose variance rests on a few rows is
    replaced by its normal scores. The index is 0 only under independence, and includes what acts through other inputs.

    `details["tests"]` has each pair's `p_value` for independence, and whether it is `dependent` at the rate
    `false_positives`. `details["uncorrected"]` has the usual V-statistic, which is biased upwards. `budget` is the most
    model runs, 10,000 by default. The other arguments are `delta`'s.
    """
    require_one(model, outputs)
    rate, count = as_false_positives(false_positives), loop.allowance(FEWEST_ROWS) or _USUAL_RUNS
    supply = Supply(loop, inputs, outputs, constraint)
    sample = yield from supply.evaluated(supply.spaced(count, loop.stream("rows")), FEWEST_ROWS)
    sample = sample.only(np.argsort(sample.row_clusters, kind="stable"))
    signs = loop.stream("signs").choice([-1.0, 1.0], (_FLIPS, sample.clusters.max() + 1))
    found = np.full((5, len(loop.outputs), len(supply.names)), np.nan)
    with repeatable():
        for block in _output_blocks(sample):
            for i, (name, column) in enumerate(zip(supply.names, sample.rows.T, strict=True)):
                x = _embedding(sample, column, categorical=name in supply.categories)
                for j, y in block.items():
                    found[:, j, i] = (0, 0, 0, 0, 1) if x is None else _pair(x, y, signs)
    table = np.hstack([sample.rows, sample.values])
    if ranked := np.array([*supply.names, *loop.outputs])[dominated(table, sample.weights)].tolist():
        supply.notes.append(f"A few rows make most of the variance of {list_names(ranked)}, so ranks were used.")
    pairs = pd.MultiIndex.from_product([loop.outputs, supply.names], names=["output", "input"]).to_frame(index=False)
    return supply.result(
        sample,
        {"hsic": Interval(*found[:3].clip(0, 1))},
        details={
            "tests": pairs.assign(p_value=found[4].ravel(), dependent=found[4].ravel() <= rate),
            "uncorrected": pairs.assign(estimate=found[3].ravel()),
        },
        method=(
            f"Normalised HSIC (Da Veiga 2015) was computed from {len(sample):,} runs, with Gaussian "
            "kernels. A jackknife over blocks of runs removes its bias and gives the 95% intervals. Independence was "
            f"tested at the level {rate:g} by flipping the signs of the blocks' covariances."
        ),
    )


class _Features(NamedTuple):
    """Centred features times the root of the weights, by cluster, and what each cluster adds to their mean."""

    parts: list[Floats]
    sums: Floats
    masses: Floats


class _Embedding(NamedTuple):
    """A column's features at its bandwidth and at a wider one, each with the root of its HSIC with itself.

    `shifts` is how far the bandwidth moves without each cluster, in units of the step between the two.
    """

    features: list[_Features]
    norms: list[Floats]
    shifts: Floats


def _output_blocks(sample: Sample) -> Iterator[dict[int, _Embedding]]:
    """The outputs that vary, as many at a time as fit in memory."""
    block: dict[int, _Embedding] = {}
    size = 0
    for j, column in enumerate(sample.values.T):
        if (found := _embedding(sample, column, categorical=False)) is not None:
            block[j], size = found, size + 2 * len(sample) * found.features[0].sums.shape[1]
        if size > MOST_VALUES:
            yield block
            block, size = {}, 0
    if block:
        yield block


def _embedding(sample: Sample, column: Floats, *, categorical: bool) -> _Embedding | None:
    """None for a constant."""
    if not np.ptp(column):
        return None
    weights, clusters = sample.weights / sample.weights.sum(), sample.row_clusters
    if dominated(column[:, None], sample.weights)[0] and not categorical:
        column = ndtri(mid_ranks(column, weights))
    column = column / np.abs(column).max()
    column = column - weights @ column
    masses, first, second = (np.bincount(clusters, weights * column**power).astype(float) for power in range(3))
    left = np.maximum((second.sum() - second) / (1 - masses) - np.square(first / (1 - masses)), 1e-6 * second.sum())
    bandwidth = np.sqrt(second.sum() / (1 - weights @ weights))
    features = []
    for width in (bandwidth, _WIDER * bandwidth):
        values = _cholesky(column, 0.0 if categorical else width)
        values = (values - (values @ weights)[:, None]) * np.sqrt(weights)
        edges = np.searchsorted(clusters, np.arange(len(masses) + 1))
        parts = [values[:, start:stop] for start, stop in pairwise(edges)]
        features.append(_Features(parts, np.add.reduceat(values * np.sqrt(weights), edges[:-1], axis=1).T, masses))
    norms = [np.sqrt(_criterion(own, own)[0]) for own in features]
    return _Embedding(features, norms, np.log(left / second.sum()) / 2 / np.log(_WIDER))


def _cholesky(column: Floats, bandwidth: float) -> Floats:
    """Features, (features, rows), whose inner products are the kernel: its pivoted Cholesky factor."""
    factor, left = np.empty((_MOST_FEATURES, len(column))), np.ones(len(column))
    for rank in range(_MOST_FEATURES):
        if left[pivot := left.argmax()] < _KERNEL_ERROR:
            return factor[:rank]
        gaps = column - column[pivot]
        kernel = np.exp(-np.square(gaps / bandwidth) / 2) if bandwidth else gaps == 0
        factor[rank] = (kernel - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(left[pivot])
        left -= np.square(factor[rank])
    return factor


def _criterion(x: _Features, y: _Features) -> tuple[Floats, Floats]:
    """HSIC of all the rows and then without each cluster; and each cluster's part of the covariance, flattened."""
    parts = np.array([one @ other.T for one, other in zip(x.parts, y.parts, strict=True)])
    whole, kept = parts.sum(axis=0), (1 - x.masses)[:, None, None]
    without = (whole - parts - x.sums[:, :, None] * y.sums[:, None] / kept) / kept
    return np.append(np.square(whole).sum(), np.square(without).sum(axis=(1, 2))), parts.reshape(len(parts), -1)


def _pair(x: _Embedding, y: _Embedding, signs: Floats) -> tuple[float, ...]:
    """The estimate, its limits, the V-statistic and the p-value."""

    def index(i: int, j: int) -> tuple[Floats, Floats]:
        criterion, parts = _criterion(x.features[i], y.features[j])
        # A rare value may all lie in one cluster, and leave a constant without it.
        return criterion / np.maximum(x.norms[i] * y.norms[j], _KERNEL_ERROR * x.norms[i][0] * y.norms[j][0]), parts

    values, parts = index(0, 0)
    plain, without = values[0], values[1:]
    # The bandwidths are estimated too.
    moved = without + (index(1, 0)[0][0] - plain) * x.shifts + (index(0, 1)[0][0] - plain) * y.shifts
    interval = from_deletions(plain - (len(without) - 1) * (without.mean() - plain), moved)
    # Under independence each cluster's covariance is as likely as its negative, however the rows in it are linked.
    gram = parts @ parts.T
    flipped = np.vecdot(signs @ gram, signs)
    return *map(float, interval), plain, (1 + (flipped >= gram.sum() * (1 - 1e-9)).sum()) / (1 + len(signs))
