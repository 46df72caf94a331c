"""What the runs show in the outputs' own units: their ranges, and their means along each leading input."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from apportion.arrays import Floats, Ints, effective_rows
from apportion.draws.sample import Sample, mid_ranks
from apportion.report.findings import DETAILS, QUANTILES

_LEAST_FOR_RANGE = 39  # with fewer rows, even the extremes hold less than 95%
_BINS, _LEAST_PER_BIN, _MOST_ROWS = 12, 8, 20_000
# So that a result stays small whatever the study's size.
_MOST_ELEMENTS, _FEW_OUTPUTS, _MOST_INPUTS = 200, 24, 8


def ranges(values: Floats, weights: Floats | None) -> dict[str, Floats]:
    """Columns of `Result.outputs`: the quantiles, and how many equally weighted rows they are worth."""
    weights = np.ones(len(values)) if weights is None else weights
    worth = effective_rows(weights)
    found = np.quantile(values, list(QUANTILES.values()), axis=0, weights=weights, method="inverted_cdf")
    if worth < _LEAST_FOR_RANGE:
        found[:] = np.nan
    return dict(zip(QUANTILES, found, strict=True)) | {"range_rows": np.full(values.shape[1], worth).round()}


def effects(
    sample: Sample,
    outputs: Sequence[str],
    inputs: Mapping[int, str],
    sizes: Floats,
    categories: Mapping[str, Sequence[object]],
) -> pd.DataFrame:
    """Each output's mean in bins of its leading inputs.

    Args:
        inputs: the names of the columns of `sample` that stand alone.
        sizes: (outputs, columns), which ranks them; NaN for an output that gets no curves.
    """
    kept = [row for row in _recorded(outputs) if np.isfinite(sizes[row]).any()]
    columns = np.array(list(inputs), int)
    most = _MOST_INPUTS if len(kept) <= _FEW_OUTPUTS else _MOST_INPUTS // 2
    leading = columns[np.argsort(-sizes[kept][:, columns], axis=1, kind="stable")[:, :most]]
    sample = sample.only(sample.spaced(_MOST_ROWS))
    records: list[tuple[object, ...]] = []
    for column in np.unique(leading).tolist() if sample.clusters.any() else ():
        name, rows = inputs[column], np.array(kept)[(leading == column).any(axis=1)]
        places, curves = _binned_means(sample, column, rows, name in categories)
        labels = [str(categories[name][int(x)]) if name in categories else None for x in places]
        for row, curve in zip(rows, curves.tolist(), strict=True) if len(places) > 1 else ():
            records += [(outputs[row], name, x, *y, label) for x, y, label in zip(places, curve, labels, strict=True)]
    table = pd.DataFrame(records, columns=[*DETAILS["effects"], "label"])
    return table if categories else table.drop(columns="label")


def widened(curves: pd.DataFrame, errors: Floats) -> pd.DataFrame:
    """With a further standard error for each row."""
    reach = np.hypot((curves["high"] - curves["mean"]).to_numpy(float), ndtri(0.975) * errors)
    return curves.assign(low=curves["mean"] - reach, high=curves["mean"] + reach)


def _recorded(outputs: Sequence[str]) -> list[int]:
    """Every scalar, and the elements of each array, evenly thinned where they are very many."""
    arrays = defaultdict(list)
    for row, name in enumerate(outputs):
        arrays[name.partition("[")[0].rstrip("0123456789.")].append(row)
    most = max(_MOST_ELEMENTS // max(sum(len(rows) > _FEW_OUTPUTS for rows in arrays.values()), 1), _FEW_OUTPUTS)
    return sorted({rows[round(k)] for rows in arrays.values() for k in np.linspace(0, len(rows) - 1, most)})


def _binned_means(sample: Sample, column: int, outputs: Ints, categorical: bool) -> tuple[Floats, Floats]:
    """The input's mean in each of its bins, and the outputs' means there: (outputs, bins, estimate and limits)."""
    x, values = sample.rows[:, column], sample.values[:, outputs]
    size = np.abs(values).max(axis=0).clip(np.finfo(float).tiny)  # so that squares neither overflow nor vanish
    levels, most = np.unique(x), int(np.clip(len(x) // _LEAST_PER_BIN, 2, _BINS))
    by_level = categorical or len(levels) <= _BINS
    key = x if by_level else (mid_ranks(x, sample.weights) * most).astype(int)
    bins, count = np.unique(key, return_inverse=True)[1], int(sample.clusters.max()) + 1
    sums = np.zeros((count, bins.max() + 1, 2 + len(outputs)))
    np.add.at(sums, (sample.row_clusters, bins), sample.weights[:, None] * np.c_[np.ones(len(x)), x, values / size])
    masses = sums[..., :1].sum(axis=0)
    means = sums.sum(axis=0) / masses
    errors = np.sqrt(count * ((sums - means * sums[..., :1]) / masses).var(axis=0, ddof=1))
    curves = means[:, 2:, None] + stdtrit(count - 1, 0.975) * errors[:, 2:, None] * [0, -1, 1]
    return levels if by_level else means[:, 1], (size[:, None] * curves).swapaxes(0, 1)
