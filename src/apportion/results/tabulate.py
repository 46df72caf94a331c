"""From arrays of indices to a `Result`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from apportion.arrays import Floats, Ints, evenly_spaced
from apportion.draws.sample import Sample, rank_correlations
from apportion.intervals import Interval
from apportion.report.findings import NUMBERS
from apportion.report.glossary import MEASURES, OF_THE_OUTPUT, UNEXPLAINED, VARIANCE_INDICES
from apportion.results import prediction, untrusted
from apportion.results.result import Result
from apportion.wording import listing

_CORRELATION_ROWS, _SEGMENTS = 5_000, 32
_MOST_MEMBERS = 12

# A model that rests on a sample of its own can give each output again without each block of that sample, under the
# output's name, this and the block's number. Their indices widen that output's intervals, and are not shown.
REPLICATE = " without block "


def tabulate(
    measures: Mapping[str, Interval | Floats],
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    rows: Floats | None = None,
    values: Floats | None = None,
    weights: Floats | None = None,
    owners: Ints | None = None,
    unordered: Sequence[str] = (),
    categories: Mapping[str, Sequence[object]] | None = None,
    population: Sample | None = None,
    statuses: Sequence[str] | None = None,
    reasons: Sequence[str] | None = None,
    doubts: Sequence[str] | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    overall: Mapping[str, Interval | Floats] | None = None,
    sets: pd.DataFrame | None = None,
    **fields: Any,
) -> Result:
    """Label a method's numbers.

    Args:
        measures: by the names in the glossary, an interval, or its parts stacked, of shape (outputs, inputs).
            `probability` and `unexplained` have shape (outputs,), and the latter is left out where it is NaN.
        inputs: the names of the inputs, or of their groups.
        outputs: the names of the outputs.
        rows: (runs, columns) drawn from the inputs' distribution, for the directions and the correlations.
        values: (runs, outputs), the finite outputs at those rows. They give each output's mean, sd and range.
        weights: of the runs.
        owners: for groups, the position in `inputs` of each column of `rows`.
        unordered: the categorical inputs, along which an output has no direction.
        categories: their labels.
        population: the rows and outputs that give the `effects`. By default `rows` and `values`, taken as independent.
        statuses: "ok", "withheld" or "undefined" for each output. By default "ok", unless its `values` are constant.
        reasons: for each output that is not "ok", the cause and the remedy.
        doubts: for each output, what most widens its intervals, and the remedy. It becomes the reason if some
            estimates are uninformative: those alone are then withheld.
        columns: more columns of `Result.outputs`, or a better `mean` and `sd`.
        overall: the summary over outputs, each of shape (inputs,). By default, the estimates and the limits of the
            variance indices are averaged over the "ok" outputs, weighted by their variances.
        sets: rows on sets of inputs, from `set_rows`.
        **fields: any other fields of `Result`, such as notes, details, method, sampler, runs, seed and threshold.
    """
    summary = _summary(outputs, values, weights, statuses, reasons).assign(**(columns or {}))  # type: ignore[arg-type]
    numbers = {name: _stacked(interval) for name, interval in measures.items()}
    doubts = doubts or [""] * len(outputs)
    if rows is not None and values is not None:
        population = population or Sample.independent(rows, _SEGMENTS).with_values(values)
        sizes = np.where(summary[["status"]] == "undefined", np.nan, _sizes(numbers))
        owners = np.arange(len(inputs)) if owners is None else owners
        alone = {column: inputs[i] for column, i in enumerate(owners.tolist()) if (owners == i).sum() == 1}
        effects = prediction.effects(population, outputs, alone, sizes[:, owners], categories or {})
        if "emulator_error" in summary:  # no number of emulated rows averages that away
            errors = (summary["sd"] * summary["surrogate_error"] ** 0.5).set_axis(list(outputs))
            effects = prediction.widened(effects, effects["output"].map(errors).to_numpy(float))
        fields["details"] = {**fields.get("details", {}), "effects": effects}
    if replicates := _replicates(outputs):
        own = list(replicates)
        numbers = {name: _widened(name, found, replicates) for name, found in numbers.items()}
        sets = None if sets is None else _widened_sets(sets, outputs, replicates)
        summary, outputs, doubts = (
            summary.iloc[own].reset_index(drop=True),
            [outputs[j] for j in own],
            [doubts[j] for j in own],
        )
        values, overall = None if values is None else values[:, own], None
        fields["details"] = {
            name: table[table["output"].isin(outputs)].reset_index(drop=True) if "output" in table else table
            for name, table in fields.get("details", {}).items()
        }
    indices = _long(numbers, inputs, outputs)
    count, indices = len(indices), pd.concat([indices, sets], ignore_index=True)
    indices = _with_statuses(indices, summary, doubts)
    if sets is not None:
        fields["details"] = {**fields.get("details", {}), "sets": indices[count:].reset_index(drop=True)}
        indices = indices[:count].drop(columns="members")
    trusted = (summary["status"] == "ok").to_numpy()
    overall = {**_weighted(numbers, np.where(trusted, summary["sd"].to_numpy(dtype=float), 0.0)), **(overall or {})}
    pooled = {name: _stacked(interval)[:, None] for name, interval in overall.items() if trusted.any()}
    if rows is not None:
        fields = _rank_trends(inputs, outputs, rows, values, weights, owners) | fields
        if values is not None:
            fields["directions"].loc[:, list(unordered)] = np.nan
    fields["notes"] = tuple(fields.get("notes", ()))
    return Result(
        indices=indices,
        overall=_long(pooled, inputs, [""]).drop(columns="output"),
        outputs=summary,
        **fields,
    )


def _sizes(numbers: Mapping[str, Floats]) -> Floats:
    """By output and input, the largest variance index, or else the size of the first measure."""
    names = [name for name in MEASURES if name in numbers and name not in OF_THE_OUTPUT]
    shares = [name for name in names if name in VARIANCE_INDICES]
    return np.fmax.reduce([np.abs(numbers[name][0]) for name in shares or names[:1]])


def _replicates(outputs: Sequence[str]) -> dict[int, list[int]]:
    """The places of each output's replicates, by its own place; empty unless every output has some."""
    places, found = {name: place for place, name in enumerate(outputs)}, defaultdict(list)
    for place, name in enumerate(outputs):
        if (own := name.rpartition(REPLICATE)[0]) in places:
            found[places[own]].append(place)
    return dict(found) if len(found) + sum(map(len, found.values())) == len(outputs) else {}


def _widened(measure: str, numbers: Floats, replicates: Mapping[int, list[int]]) -> Floats:
    """The outputs' own intervals, with the jackknife's error of their replicates' estimates added."""
    (estimate, low, high), without = numbers[:, list(replicates)], numbers[0, list(replicates.values())]
    without = np.where(np.isnan(without), estimate[:, None], without)
    reach = stdtrit(without.shape[1] - 1, 0.975) * np.sqrt((without.shape[1] - 1) * without.var(axis=1))
    limits = Interval(estimate, low, high).widened(reach, reach)[1:]
    scale = MEASURES[measure].scale
    least, most = (
        -1 if scale == "signed" else -np.inf if measure == "mu" else 0,
        np.inf if scale in ("bound", "units") else 1,
    )
    return np.stack([estimate, *np.clip(limits, least, most)])


def _widened_sets(sets: pd.DataFrame, outputs: Sequence[str], replicates: Mapping[int, list[int]]) -> pd.DataFrame:
    places = np.argsort(pd.Index(outputs).get_indexer(pd.Index(sets["output"])), kind="stable").reshape(
        len(outputs), -1
    )
    numbers = _widened("first_full", sets[NUMBERS].to_numpy(float).T[:, places], replicates).reshape(3, -1)
    return sets.iloc[places[list(replicates)].ravel()].assign(**dict(zip(NUMBERS, numbers, strict=True)))


def set_rows(
    measures: Mapping[str, Floats], sets: Mapping[str, Iterable[int]], inputs: Sequence[str], outputs: Sequence[str]
) -> pd.DataFrame:
    """Label `measures`, each of (3, outputs, sets). The `sets` hold places among the `inputs`."""
    table = _long(measures, list(sets), outputs)
    members = {name: listing([inputs[j] for j in columns], _MOST_MEMBERS) for name, columns in sets.items()}
    return table.assign(members=table["input"].map(members))


def _with_statuses(indices: pd.DataFrame, summary: pd.DataFrame, doubts: Sequence[str]) -> pd.DataFrame:
    """Mark the uninformative estimates of "ok" outputs, and give those outputs their status and reason in `summary`."""
    rows = pd.Index(summary["output"]).get_indexer(pd.Index(indices["output"]))
    statuses, shares = summary["status"].to_numpy()[rows], indices["measure"].isin(VARIANCE_INDICES).to_numpy()
    wide = untrusted.uninformative(*indices[["low", "high"]].to_numpy().T) & shares & (statuses == "ok")
    wide &= (indices["measure"] != UNEXPLAINED).to_numpy()  # its limits are worth reading, however far apart
    if not wide.any():
        return indices
    for row, measures in indices["measure"][wide].groupby(rows[wide]).unique().items():
        reason = untrusted.uninformative_reason(", ".join(measures), doubts[cast(int, row)])
        summary.loc[[row], ["status", "reason"]] = ["withheld", reason]
    return indices.assign(withheld=wide | (shares & (statuses == "withheld")))


def _stacked(interval: Interval | Floats) -> Floats:
    return np.stack(np.broadcast_arrays(*(np.asarray(part, dtype=float) for part in interval)))


def _long(numbers: Mapping[str, Floats], inputs: Sequence[str], outputs: Sequence[str]) -> pd.DataFrame:
    """Rows by output, then measure, then input."""
    measures = sorted(numbers, key=list(MEASURES).index)
    names = {measure: [""] if measure in OF_THE_OUTPUT else list(inputs) for measure in measures}
    blocks: list[Floats] = [np.empty((3, len(outputs), 0))]
    for measure in measures:
        blocks.append(numbers[measure][..., None] if measure in OF_THE_OUTPUT else numbers[measure])
        if blocks[-1].shape[1:] != (len(outputs), len(names[measure])):
            raise ValueError(f"`{measure}` has shape {numbers[measure].shape[1:]}, which is not outputs by inputs.")
    table = np.concatenate(blocks, axis=2)
    labels = {
        "output": np.repeat(np.array(outputs, object), table.shape[2]),
        "input": [name for measure in measures for name in names[measure]] * len(outputs),
        "measure": [measure for measure in measures for _ in names[measure]] * len(outputs),
    }
    frame = pd.DataFrame(labels, dtype=str).assign(**dict(zip(NUMBERS, table.reshape(3, -1), strict=True)))
    return frame[(frame["measure"] != UNEXPLAINED) | frame["estimate"].notna()].reset_index(drop=True)


def _summary(
    outputs: Sequence[str],
    values: Floats | None,
    weights: Floats | None,
    statuses: Sequence[str] | None,
    reasons: Sequence[str] | None,
) -> pd.DataFrame:
    table = pd.DataFrame({"output": list(outputs), "status": "ok", "reason": "", "mean": np.nan, "sd": np.nan})
    if values is not None:
        size = np.abs(values).max(axis=0).clip(np.finfo(float).tiny)  # so that squares neither overflow nor vanish
        mean = np.average(values / size, axis=0, weights=weights)
        table["mean"] = size * mean
        table["sd"] = size * np.sqrt(np.average((values / size - mean) ** 2, axis=0, weights=weights))
        table = table.assign(**prediction.ranges(values, weights))
        for k in np.flatnonzero(untrusted.constant(values)).tolist():
            reason = untrusted.constant_reason(values[0, k])
            table.loc[k, ["status", "reason", "mean", "sd"]] = ["undefined", reason, values[0, k], 0.0]
    if statuses is not None:
        table["status"] = list(statuses)
    if reasons is not None:
        table["reason"] = [given or found for given, found in zip(reasons, table["reason"], strict=True)]
    return table


def _weighted(numbers: Mapping[str, Floats], sd: Floats) -> dict[str, Floats]:
    """Averaged limits treat the outputs' errors as moving together, which can only widen the interval."""
    if not (used := sd > 0).any():
        return {}
    shares = (sd[used] / sd[used].max()) ** 2
    found = {name: values[:, used] for name, values in numbers.items() if name in VARIANCE_INDICES}
    if UNEXPLAINED in found and np.isfinite(found[UNEXPLAINED][0]).any():
        found[UNEXPLAINED] = np.nan_to_num(found[UNEXPLAINED])
    return {name: np.average(values, axis=1, weights=shares) for name, values in found.items()}


def _rank_trends(
    inputs: Sequence[str],
    outputs: Sequence[str],
    rows: Floats,
    values: Floats | None,
    weights: Floats | None,
    owners: Ints | None,
) -> dict[str, pd.DataFrame]:
    # Evenly spread, since rows may come sorted or chain by chain.
    used = evenly_spaced(len(rows), _CORRELATION_ROWS)
    rows, weights = rows[used], np.ones(len(used)) if weights is None else weights[used]
    members = [np.array([i]) if owners is None else np.flatnonzero(owners == i) for i in range(len(inputs))]
    strongest = np.nan_to_num(rank_correlations(rows, rows, weights))
    for _ in range(2):
        places = np.arange(strongest.shape[1])
        strongest = np.array([strongest[c[np.abs(strongest[c]).argmax(axis=0)], places] for c in members]).T
    found = {"correlations": pd.DataFrame(strongest, index=list(inputs), columns=list(inputs))}
    if values is not None:
        trends = rank_correlations(values[used], rows, weights)
        directions = [trends[:, c[0]] if len(c) == 1 else trends[:, 0] * np.nan for c in members]
        found["directions"] = pd.DataFrame(np.transpose(directions), index=list(outputs), columns=list(inputs))
    return found
