"""What a finished study answers beyond the indices of its designs, with no further runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats, Ints
from apportion.errors import InputError
from apportion.methods.given_data.sets import SET_DELTA, set_deltas
from apportion.methods.variance import interactions
from apportion.methods.variance.fixing import fixable
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.problem import Problem
from apportion.methods.variance.proportional import proportional_effects, proportional_method
from apportion.methods.variance.sets import set_indices
from apportion.randomness import stream
from apportion.report.findings import DETAILS
from apportion.report.interpretation import acts_together
from apportion.report.views import MOST_VIEWS_OF_A_KIND
from apportion.results.tabulate import set_rows


def widened(of_live: Floats, live: Bools) -> Floats:
    """With NaN for the constant outputs, which lie along the second axis."""
    result = np.full((len(of_live), len(live), *of_live.shape[2:]), np.nan)
    result[:, live] = of_live
    return result


@dataclass(eq=False)
class Further:
    """Parts of a result. `rows` are those of its table that belong to no single input."""

    measures: dict[str, Floats] = field(default_factory=dict)
    rows: list[pd.DataFrame] = field(default_factory=list)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, problem: Problem, estimation: Estimation) -> "Further":
        """`problem` may ask for other sets than the study did."""
        found, settings, sets = cls(), problem.settings, problem.sets
        if "proportional" in settings.measures:
            shares = estimation.allowing(proportional_effects).clip(0, 1)
            found.measures["proportional"] = widened(shares.mT, estimation.assessment.fit.live)
            found.methods.append(proportional_method(estimation))
        if sets:
            found._add_sets(estimation, sets)
        if (asked := bool({"nonadditive", "pair"} & set(settings.measures))) or _needs_explaining(estimation):
            found._add_interactions(estimation, asked=asked)
        if settings.fixing_loss is not None:
            found._add_fixable(estimation, settings.fixing_loss)
        return found

    def _add_sets(self, estimation: Estimation, sets: Mapping[str, Ints]) -> None:
        error, log = estimation.assessment, estimation.log
        problem, found = error.problem, set_indices(estimation, sets)
        if problem.wants_delta:
            found["delta"] = estimation.allowing(partial(_set_deltas, sets=sets), shares=False).clip(0, 1).mT
            self.methods.append(SET_DELTA)
        found = {name: widened(values, error.fit.live) for name, values in found.items()}
        self.rows.append(set_rows(found, sets, problem.joint.names, log.output_names))

    def _add_interactions(self, estimation: Estimation, *, asked: bool) -> None:
        error, outputs = estimation.assessment, estimation.log.output_names
        names, chosen = error.problem.joint.names, list[tuple[int, int]]()
        found = (
            estimation.allowing(partial(interactions.find_interactions, pairs=chosen, brief=not asked)).clip(0, 1).mT
        )

        def rows(measure: str, values: Floats, labels: list[str]) -> pd.DataFrame:
            return set_rows({measure: widened(values, error.fit.live)}, dict.fromkeys(labels, ()), names, outputs)

        whole = rows("nonadditive", found[..., :1], [""])
        pairs = rows("pair", found[..., 1:], [f"{names[i]} \N{MULTIPLICATION SIGN} {names[j]}" for i, j in chosen])
        first, other = ([names[pair[side]] for pair in chosen] * len(outputs) for side in (0, 1))
        tables = {"nonadditive": whole, "pairs": pairs.assign(input=first, other=other)}
        self.details |= {name: table[DETAILS[name]] for name, table in tables.items()}
        self.rows += [whole, pairs] * asked
        self.methods.append(interactions.METHOD)
        if asked and 2 * len(chosen) < len(names) * (len(names) - 1):
            self.notes.append(f"Only the {len(chosen)} pairs that looked strongest on a coarse fit were measured.")

    def _add_fixable(self, estimation: Estimation, loss: float) -> None:
        try:
            fixed = fixable(estimation.log, estimation, loss)
        except InputError as error:
            self.notes.append(str(error))
            return
        values = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in fixed.values.values()]
        self.details["fixed"] = pd.DataFrame({"input": list(fixed.values), "value": values}, dtype=str)
        self.details["fixing_loss"] = fixed.loss.assign(allowed=float(loss))


def _set_deltas(estimation: Estimation, sets: Mapping[str, Ints]) -> Floats:
    known, problem = estimation.log.known, estimation.assessment.problem
    sample = problem.source.sample(known[known.own], known.values[known.own][:, estimation.assessment.fit.live])
    categorical = problem.joint.is_categorical
    together = sample.only(np.argsort(sample.segments, kind="stable"))
    return set_deltas(together, categorical, sets, stream(problem.settings.seed, "sets")).mT


def _needs_explaining(estimation: Estimation) -> bool:
    """Whether the report will say that an input matters only together with others, and must then say how."""
    found, problem = estimation.indices, estimation.assessment.problem
    if "first_full" not in found or problem.players.grouped or len(estimation.log.output_names) > MOST_VIEWS_OF_A_KIND:
        return False
    return bool(acts_together(found["first_full"], found["total_independent"]).any())
