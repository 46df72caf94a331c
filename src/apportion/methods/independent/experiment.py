"""What the methods for independent inputs share: running a design, judging the outputs and labelling the result."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.draws import list_names
from apportion.errors import FailedRunsError, InputError
from apportion.joints import Fitted, Gaussian, Joint
from apportion.joints.joint import OfMarginals, own_draws
from apportion.joints.stated.blocks import Blocks
from apportion.joints.stated.families import Empirical, fixed
from apportion.joints.stated.marginals import Marginal, Normal
from apportion.methods.independent.pick_freeze import values_at
from apportion.report.findings import NUMBERS
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.results.tabulate import tabulate
from apportion.study.groups import Groups, Players
from apportion.study.intake import THRESHOLD, as_threshold, require_few_inputs
from apportion.study.loop import Loop, Steps
from apportion.study.model_check import HARMLESS
from apportion.study.sampling import MOST_VALUES

_SAMPLED_ROWS = 200_000


def independent_joint(inputs: Any, method: str) -> Joint:
    """Draws count only once they are declared independent: their marginals are then taken as exact."""
    other_ways = "Use `shapley` or `sobol`, which allow for dependence, or"
    if not isinstance(inputs, Joint):
        raise InputError(
            f"`{method}` needs a distribution of independent inputs, such as `Copula({{...}})`, and was given a "
            f"{type(inputs).__name__}. {other_ways} pass `fit(draws).independent()` to ignore it."
        )
    require_few_inputs(inputs)
    if inputs.dependent:
        raise InputError(
            f"{list_names(inputs.dependent)} are dependent, and `{method}` needs independent inputs. {other_ways} pass "
            "`joint.independent()` to ignore it."
        )
    return inputs


def marginals_of(joint: Joint) -> list[Marginal]:
    if isinstance(joint, OfMarginals):
        return list(joint.marginals.values())
    if isinstance(joint, Blocks):
        return [marginal for block in joint.blocks for marginal in marginals_of(block)]
    if isinstance(joint, Gaussian):
        spreads = np.sqrt(np.diag(joint.cov))
        return [Normal(mean, sd, "normal") if sd else fixed(mean) for mean, sd in zip(joint.mean, spreads, strict=True)]
    rows: Floats
    if isinstance(joint, Fitted):
        rows, weights = joint.data.rows, joint.data.weights
    else:
        noise = np.random.default_rng(0).standard_normal((_SAMPLED_ROWS, joint.sampler.noise_size))
        rows, weights = joint.sampler.generate(noise), None
    stepped = {*joint.discrete, *joint.categories}
    columns = zip(joint.names, rows.T, strict=True)
    return [Empirical(column, weights=weights, interpolate=name not in stepped) for name, column in columns]


_CHUNK_VALUES = 2**22
_MOST_PAIRED, _MOST_PAIRS = 20, 500_000
_TREND_ROWS, _FAILURE_ROWS, _CAUSE_ROWS = 4_096, 256, 32


class Experiment:
    """A study of independent inputs, which are given as normal scores."""

    def __init__(self, loop: Loop, inputs: Any, groups: Groups | None, threshold: float = THRESHOLD) -> None:
        self.loop, self._threshold = loop, as_threshold(threshold)
        self.joint = independent_joint(inputs, loop.name)
        self.players = Players.of(self.joint.names, groups)
        self.marginals = marginals_of(self.joint)
        self.budget = loop.budget
        self._steady = False
        loop.remedy = (
            f"`{loop.name}` cannot leave runs out, as the rest would no longer be independent. Repair the model, "
            'narrow the distributions, or use `sobol` with failures="drop".'
        )

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.loop.outputs

    def stream(self, stage: str) -> np.random.Generator:
        return self.loop.stream(self.loop.name, stage)

    def run(self, rows: Floats, later: int = 0, *, check: bool = True) -> Steps[Floats]:
        values = yield from self.loop.run(self.joint.frame(rows), later=later, check=check)
        if self._steady and (self.loop.noise > HARMLESS).any():
            raise self._unsteady(np.nan_to_num(self.loop.noise))
        return values

    def run_crosses(self, base: Floats, other: Floats, swaps: Bools) -> Steps[Floats]:
        """Each row of `base`, with the inputs of each of `swaps` taken from `other`: (rows, swaps, outputs)."""
        step, parts = max(_CHUNK_VALUES // swaps.size, 1), []
        for start in range(0, len(base), step):
            own, theirs = (np.ascontiguousarray(table[start : start + step].T)[:, None] for table in (base, other))
            columns = np.repeat(own, len(swaps), axis=1)
            inputs, runs = np.nonzero(swaps.T)
            columns[inputs, runs] = theirs[inputs, 0]
            outputs = yield from self.run(columns.reshape(len(own), -1).T, len(base[start + step :]) * len(swaps))
            parts.append(outputs.reshape(len(swaps), own.shape[2], -1).swapaxes(0, 1))
        return np.concatenate(parts)

    def values(self, scores: Floats) -> Floats:
        return values_at(self.marginals, scores)

    @property
    def repeat_runs(self) -> int:
        return 2 * int(np.clip((self.loop.budget or 10**4) // 200, 2, 16))

    def repeat_check(self) -> Steps[Floats]:
        """Run a few rows twice, which shows a broken model early. Returns each output's share of noise."""
        rng, size = self.stream("probe"), len(self.marginals)
        rows = np.tile(self.values(rng.standard_normal((self.repeat_runs // 2, size))), (2, 1))
        try:
            values = yield from self.run(rows, check=False)
        except FailedRunsError:  # more runs tell where it fails
            count = min(_FAILURE_ROWS, (self.loop.budget or 10**4) - len(rows))
            yield from self.run(self.values(rng.standard_normal((count, size))), check=False)
            raise
        first, second = np.split(Standard(values).values, 2)
        return np.square(first - second).mean(axis=0) / 2

    def require_steady(self, most_noise: float) -> Steps[None]:
        self._steady = True
        if (noise := (yield from self.repeat_check())).max() > most_noise:
            # The study ends here, so its runs can go to finding out whether the cause is really noise.
            count, self.loop.spare = min(_CAUSE_ROWS, (self.loop.budget or 10**4) // 4), None
            yield from self.run(self.values(self.stream("cause").standard_normal((count, len(self.marginals)))))
            raise self._unsteady(noise)

    def _unsteady(self, noise: Floats) -> InputError:
        return InputError(
            f"The model gave different values of `{self.outputs[int(noise.argmax())]}` for the same inputs, and "
            f"`{self.loop.name}` would credit that noise to every input. Tighten the model's solver, or use "
            "`two_matrix` or `sobol`, which measure the noise."
        )

    def require_budget(self, least: int) -> None:
        self.budget = self.loop.allowance(least, f" for {len(self.players)} inputs")

    def most_rows(self, runs_each: int) -> int:
        """The most rows, of so many runs each, that the budget left and the memory allow."""
        most = MOST_VALUES // max(runs_each * len(self.outputs), 4 * len(self.marginals))
        return most if self.budget is None else min(most, (self.budget - self.loop.runs) // runs_each)

    def wants_pairs(self, second_order: bool | None) -> bool:
        count = len(self.players) * (len(self.players) - 1) // 2 * len(self.outputs)
        if second_order and count > _MOST_PAIRS:
            raise InputError(f"That is {count:,} second-order indices, and the limit is {_MOST_PAIRS:,}. Group inputs.")
        return len(self.players) <= _MOST_PAIRED and count <= _MOST_PAIRS if second_order is None else second_order

    def pair_table(self, numbers: Floats) -> dict[str, pd.DataFrame]:
        """From (estimate, low, high) by outputs by pairs; nothing if there are no pairs."""
        if not numbers.size:
            return {}
        names, count = np.array(self.players.names, object), len(self.outputs)
        first, second = (np.tile(names[side], count) for side in np.triu_indices(len(names), 1))
        labels = {"output": np.repeat(self.outputs, numbers.shape[2]), "input": first, "other": second}
        columns = dict(zip(NUMBERS, numbers.reshape(3, -1), strict=True))
        return {"pairs": pd.DataFrame(labels, dtype=str).assign(**columns)}

    def result(
        self,
        measures: Mapping[str, Floats],
        standard: "Standard",
        reasons: Sequence[str] | np.ndarray,
        sample: tuple[Floats, Floats] | None,
        **fields: Any,
    ) -> Result:
        """An output with one of `reasons` is withheld. `sample` holds scores from the distribution, and outputs."""
        constant = [untrusted.constant_reason(mean) for mean in standard.mean]
        names, draws, notes = list(self.players.names), own_draws(self.joint), list(fields.pop("notes", ()))
        if draws is not None:
            notes += [*draws.notes, "The draws' marginals are taken as exact: their sampling error is in no interval."]
        else:
            notes += self.joint.notes
        fields["files"] = self.joint.files
        if sample is not None:
            rows, values = (part[:_TREND_ROWS] for part in sample)
            fields |= {"rows": self.values(rows), "values": values, "owners": self.players.owners}
            fields["categories"] = self.joint.categories
        result = tabulate(
            measures,
            inputs=names,
            outputs=self.outputs,
            statuses=np.select([~standard.live, np.array(reasons) != ""], ["undefined", "withheld"], "ok").tolist(),
            reasons=np.where(standard.live, reasons, constant).tolist(),
            columns={"mean": standard.mean, "sd": standard.sd, **fields.pop("columns", {})},
            correlations=pd.DataFrame(np.eye(len(names)), names, names),
            sampler=self.joint.description,
            notes=notes,
            threshold=self._threshold,
            **self.loop.provenance,
            **fields,
        )
        if (pairs := result.details.get("pairs")) is not None:
            doubtful = result.outputs.loc[result.outputs["status"] != "ok", "output"]
            pairs.loc[pairs["output"].isin(doubtful), NUMBERS] = np.nan
        return result


class Standard:
    """Outputs, on the last axis, centred and scaled. Those that are not `live` are constant, and become 0."""

    def __init__(self, outputs: Floats) -> None:
        axes = tuple(range(outputs.ndim - 1))
        size = np.abs(outputs).max(axis=axes).clip(np.finfo(float).tiny)  # so that squares neither overflow nor vanish
        unit = outputs / size
        self.live = np.ptp(unit, axis=axes) > untrusted.ROUNDING
        centre, spread = unit.mean(axis=axes), unit.std(axis=axes) * self.live
        self.mean, self.sd = centre * size, spread * size
        self.heavy_reasons = list(map(untrusted.heavy_reason, outputs.min(axis=axes)))
        self.values = (unit - centre) / np.where(self.live, spread, np.inf)

    @cached_property
    def variation(self) -> Floats:
        return self.sd / np.where(np.abs(self.mean) > 1e-6 * self.sd, self.mean, 1e-6 * self.sd + ~self.live)
