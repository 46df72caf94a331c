"""From the record of a nested simulation to its tables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.arrays import Bools, Floats
from apportion.draws.sample import Sample
from apportion.errors import FailedRunsError
from apportion.intervals import Interval, cluster_sums, jackknife
from apportion.methods.nested import requests
from apportion.methods.nested.components import COMPONENTS, Moments, band, best_split, components, heavy, quantiles
from apportion.methods.nested.result import NestedResult
from apportion.methods.nested.simulation import Plan
from apportion.results import untrusted
from apportion.study.loop import Loop
from apportion.study.sampling import Supply

_LEAST_FOR_SD = 30  # a sample's SD falls short on average, by 1% at this size
_PREDICTIVE = np.array([0.005, 0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99, 0.995])
_HEAVY = "a few of the simulated populations make most of it", "raise `outer` and `inner`. Percentiles are not affected"


class Summary:
    """Sets in which too few runs succeeded to give a variance are left out of every estimate."""

    def __init__(
        self, loop: Loop, plan: Plan, supply: Supply, outer: Sample, arrays: dict[str, Floats], asked: Floats
    ) -> None:
        self._loop, self._plan, self._supply, self._asked, self._effective = loop, plan, supply, asked, outer.effective
        self._usable = arrays["moments"][:, -1, 0, 0] >= 2
        self._clusters, self._names = outer.row_clusters[self._usable], np.array(loop.outputs, object)
        if self._usable.sum() < requests.LEAST_OUTER // 2 or len(np.unique(self._clusters)) < 2:
            raise FailedRunsError(
                f"The model failed on {loop.failed:,} runs, which leaves only {self._usable.sum():,} populations. "
                "Repair the model, or raise `outer`."
            )
        self._arrays = arrays if self._usable.all() else {k: v[self._usable] for k, v in arrays.items()}
        self._sets = Moments(*self._arrays["moments"][:, -1].swapaxes(0, 1))
        self._components = components(self._sets, self._clusters)

    def result(self) -> NestedResult:
        plan = self._plan
        outer, statuses = len(plan.populations), self._statuses
        constant = [untrusted.constant_reason(value) for value in self._sets.mean[0]]
        tailed = [untrusted.heavy_reason(least, *_HEAVY) for least in np.fmin.reduce(self._arrays["pooled"], (0, 2))]
        reasons = np.select([statuses == "undefined", statuses == "withheld"], [constant, tailed], "")
        return NestedResult(
            outputs=pd.DataFrame({"output": self._names, "status": statuses, "reason": reasons}),
            variances=self._ordered(list(self._variances())),
            population=self._ordered(list(self._statistics())),
            predictive=self._ordered(list(self._predictive())),
            distribution=self._ordered([self._table({"percentile": []}, [], {}), *self._distribution()]),
            outer_draws=plan.populations,
            conditional=self._conditional(),
            convergence=self._ordered(list(self._convergence())),
            advice=self._advice(),
            outer=outer,
            inner=plan.inner,
            given_success=self._loop.failed > 0,
            notes=tuple(self._notes()),
            **self._loop.provenance,
            files=self._supply.joint.files,
            method=(
                f"Uncertainty and variability were separated by nested Monte Carlo simulation. {outer:,} sets of "
                f"population values came from {self._supply.description}, and {plan.inner:,} individuals were "
                f"simulated under each ({plan.individuals.description}). Variability is the mean of the within-set "
                "variances. Uncertainty is the variance of the set means, less the part that sampling individuals "
                "adds. The 95% intervals come from a jackknife over blocks of sets, corrected for skewness."
            ),
        )

    @cached_property
    def _statuses(self) -> np.ndarray:
        spread = np.ptp(self._sets.mean, axis=0) + np.sqrt(self._sets.variance.max(axis=0))
        constant = spread <= untrusted.ROUNDING * np.abs(self._sets.mean).max(axis=0)
        return np.select([constant, heavy(self._sets)], ["undefined", "withheld"], "ok")

    @cached_property
    def _unresolved(self) -> Bools:
        return (self._statuses == "ok") & ~(self._components.low[0] > 0)

    def _table(
        self, labels: Mapping[str, object], outputs: ArrayLike | slice, columns: Mapping[str, ArrayLike]
    ) -> pd.DataFrame:
        return pd.DataFrame({"output": self._names[outputs], **labels, **columns})  # type: ignore[index]

    def _ordered(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat([table for table in tables if len(table)] or tables)
        places = pd.Index(self._names).get_indexer(pd.Index(table["output"]))
        return table.iloc[np.argsort(places, kind="stable")].reset_index(drop=True).astype({"output": str})

    def _variances(self) -> Iterator[pd.DataFrame]:
        for place, measure in enumerate(COMPONENTS):
            numbers = np.stack(self._components)[:, place]
            doubtful = self._unresolved & measure.endswith("uncertainty")
            if measure != "mean":
                numbers[:, self._statuses == "undefined"] = np.nan
                numbers[1:] = numbers[1:].clip(np.minimum(numbers[0], 0), 1 if measure.startswith("share") else None)
            columns = {**Interval(*numbers)._asdict(), "status": np.where(doubtful, "unresolved", self._statuses)}
            yield self._table({"measure": measure}, slice(None), columns)
        if measured := self._measured:
            errors = self._arrays["error"]
            sums = cluster_sums(np.stack([errors, np.ones_like(errors)], axis=1), self._clusters)
            observed = components(Moments(*self._arrays["observed_moments"].swapaxes(0, 1)), self._clusters)
            for measure, found in (
                ("variance_measurement", jackknife(lambda total: total[:, 0] / total[:, 1], sums)),
                ("variance_observed", Interval(*(part[COMPONENTS.index("variance_total")] for part in observed))),
            ):
                status = np.where(self._statuses[measured] == "withheld", "withheld", "ok")
                yield self._table({"measure": measure}, measured, {**found._asdict(), "status": status})

    @property
    def _measured(self) -> list[int]:
        return list(requests.by_output(self._plan.measurement, self._loop.outputs))

    def _band(self, values: Floats, noise: Floats) -> dict[str, ArrayLike]:
        found = band(values, noise, self._clusters)
        status = np.where(found.resolved, "ok", "unresolved")
        return {"estimate": found.median, "low": found.low, "high": found.high, "noise": found.noise, "status": status}

    @cached_property
    def _percentiles(self) -> dict[float, dict[str, ArrayLike]]:
        table = self._arrays["percentiles"]
        return {level: self._band(*table[..., k].swapaxes(0, 1)) for k, level in enumerate(self._plan.levels)}

    def _statistics(self) -> Iterator[pd.DataFrame]:
        sets, every = self._sets, slice(None)
        mean = self._band(sets.mean, sets.variance / sets.size)
        missing: dict[str, ArrayLike] = {**dict.fromkeys(mean, np.nan), "status": "too few individuals"}
        sd = self._band(*self._arrays["sd"].swapaxes(0, 1)) if self._plan.inner >= _LEAST_FOR_SD else missing
        for statistic, own in (("mean", mean), ("sd", sd)):
            table = self._table({"statistic": statistic}, every, own)
            withheld = self._statuses == "withheld"
            table.loc[withheld, [*Interval._fields, "noise"]], table.loc[withheld, "status"] = np.nan, "withheld"
            yield table
        for level in self._asked:
            yield self._table({"statistic": _label(level)}, every, self._percentiles.get(level, missing))
        targets = requests.ranges(self._plan.targets, self._loop.outputs)
        own = self._band(*self._arrays["attainment"].swapaxes(0, 1))
        limits = {"target_low": targets.low, "target_high": targets.high}
        yield self._table({"statistic": "attainment"}, targets.outputs, own | limits)

    def _distribution(self) -> Iterator[pd.DataFrame]:
        for level, own in self._percentiles.items():
            yield self._table({"percentile": 100 * level}, slice(None), {k: own[k] for k in Interval._fields})

    def _predictive(self) -> Iterator[pd.DataFrame]:
        for kind, name, outputs in (
            ("individual", "pooled", list(range(len(self._names)))),
            ("observation", "observed_pooled", self._measured),
        ):
            if outputs:
                values = quantiles(self._arrays[name].swapaxes(0, 1).reshape(len(outputs), -1), _PREDICTIVE)
                labels = {"of": kind, "percentile": np.tile((100 * _PREDICTIVE).round(1), len(outputs))}
                yield self._table(labels, np.repeat(outputs, len(_PREDICTIVE)), {"value": values.ravel()})

    def _conditional(self) -> pd.DataFrame:
        sets, levels = self._sets, list(self._plan.levels)
        columns = {"individuals": sets.size.astype(int), "mean": sets.mean, "variance": sets.variance}
        for level in self._asked[np.isin(self._asked, levels)]:
            columns[_label(level)] = self._arrays["percentiles"][:, 0, :, levels.index(level)]
        if len(targeted := requests.ranges(self._plan.targets, self._loop.outputs).outputs):
            columns["attainment"] = np.full_like(sets.mean, np.nan)
            columns["attainment"][:, targeted] = self._arrays["attainment"][:, 0]
        outputs = np.repeat(np.arange(len(self._names)), len(sets.mean))
        labels = {"outer": np.tile(np.flatnonzero(self._usable), len(self._names))}
        return self._table(labels, outputs, {name: values.T.ravel() for name, values in columns.items()})

    def _convergence(self) -> Iterator[pd.DataFrame]:
        """Every 16th set, every 8th and so on; then the first few individuals of all the sets."""
        moments, prefixes = self._arrays["moments"], self._plan.prefixes
        strides = [stride for stride in (16, 8, 4, 2) if len(moments) >= stride * requests.LEAST_OUTER]
        steps = [("outer", stride, -1) for stride in [*strides, 1]] + [("inner", 1, k) for k in range(len(prefixes))]
        for varied, stride, prefix in steps:
            kept = np.flatnonzero(moments[:, prefix, 0, 0] >= 2)[::stride]
            if len(np.unique(self._clusters[kept])) < 2:
                continue
            sets = Moments(*moments[kept, prefix].swapaxes(0, 1))
            found = components(sets, self._clusters[kept])
            for place, raw in enumerate([sets.mean.var(axis=0, ddof=1), np.nan]):
                labels = {"varied": varied, "outer": len(kept), "inner": prefixes[prefix]}
                columns = {name: part[place] for name, part in found._asdict().items()} | {"uncorrected": raw}
                yield self._table(labels | {"measure": COMPONENTS[place]}, slice(None), columns)

    def _advice(self) -> pd.DataFrame:
        """An unresolved component is planned for at half the most that the runs leave possible, or at its estimate."""
        estimate, _, high = (part[0] for part in self._components)
        size = np.where(self._unresolved, np.maximum(estimate, (high - estimate) / 2), estimate)
        live = np.flatnonzero((self._statuses == "ok") & (size > 0))
        split = best_split(Moments(*(part[:, live] for part in self._sets)), size[live])
        inner = split.inner.clip(max=requests.MOST_INNER)
        columns = {
            "assumed": size[live],
            "inner": inner.astype(int),
            "outer": (len(self._plan.populations) * self._plan.inner / inner).astype(int),
            "half_width": 1.96 * split.error,
            "outer_to_resolve": split.resolving_outer.clip(min=requests.LEAST_OUTER).astype(int),
        }
        return self._table({}, live, columns).astype({"output": str})

    def _notes(self) -> Iterator[str]:
        yield from self._supply.notes
        if (effective := self._effective) < len(self._plan.populations):
            yield (
                f"The draws of the population values are worth about {effective:,.0f} independent ones, fewer than "
                "`outer`. The intervals allow for that, and only more draws will narrow them much."
            )
        if self._loop.failed:
            lost = int((~self._usable).sum())
            yield (
                f"{self._loop.failed:,} failed runs were dropped, so everything here is of the individuals for whom "
                f"the model succeeds.{f' {lost:,} populations had fewer than two, and were left out.' * bool(lost)}"
            )
        if short := [level for level in self._asked if level not in self._percentiles]:
            yield (
                f"{self._plan.inner:,} individuals are too few to show {', '.join(map(_label, short))}. "
                f"That takes `inner` of {max(map(requests.least_inner, short)):,} or more."
            )


def _label(level: float) -> str:
    return f"p{100 * level:g}"
