"""Plain Monte Carlo rows of any inputs, with what an interval needs to know about them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws import Draws
from apportion.draws.draws import Categories, coded, labelled
from apportion.draws.sample import FOLDS, Sample, resample
from apportion.errors import FailedRunsError
from apportion.joints import Fitted, Joint
from apportion.joints.joint import own_draws
from apportion.joints.rules import Constraint
from apportion.methods.given_data.indices import Given
from apportion.models import Runner
from apportion.randomness import stream
from apportion.results import untrusted
from apportion.study import intake
from apportion.study.intake import as_inputs
from apportion.study.outputs import Failures, run_rows

FEWEST_ROWS, USUAL_ROWS, MOST_ROWS = 100, 50_000, 1_000_000
_MOST_VALUES = 20_000_000  # rows times inputs
_SEGMENTS = 32


@dataclass(frozen=True, eq=False)
class Runs:
    """Rows in the form that `Given` describes, with their labels. `values` has no columns until they are run."""

    names: tuple[str, ...]
    categories: Categories
    rows: Floats
    weights: Floats
    segments: Ints
    clusters: Ints
    output_names: tuple[str, ...]
    values: Floats

    @classmethod
    def independent(cls, names: tuple[str, ...], categories: Categories, rows: Floats) -> Self:
        count = len(rows)
        segments = np.arange(count) * _SEGMENTS // count
        return cls(names, categories, rows, np.ones(count), segments, np.arange(_SEGMENTS), (), rows[:, :0])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def failed(self) -> int:
        return int(np.isnan(self.values).any(axis=1).sum())

    def given(self, names: tuple[str, ...], values: Floats) -> Self:
        # Ranks would make much of an output that varies only by rounding.
        flat = untrusted.constant(values) & ~np.isnan(values)
        return replace(self, output_names=names, values=np.where(flat, np.fmax.reduce(values), values))

    def through(self, run: Runner, failures: Failures) -> Self:
        table = run_rows(run, labelled(self.rows, self.names, self.categories), failures)
        return self.given(tuple(table.columns), table.to_numpy(float))

    def only(self, kept: Ints) -> Self:
        """These rows, with the segments and clusters that are left numbered afresh."""
        left, segments = np.unique(self.segments[kept], return_inverse=True)
        clusters = np.unique(self.clusters[left], return_inverse=True)[1]
        rows, weights, values = self.rows[kept], self.weights[kept], self.values[kept]
        return replace(self, rows=rows, weights=weights, values=values, segments=segments, clusters=clusters)

    def successes(self) -> Self:
        kept = self.only(np.flatnonzero(~np.isnan(self.values).any(axis=1)))
        if len(kept) < FEWEST_ROWS or len(kept.clusters) < FOLDS or not kept.clusters.any():
            raise FailedRunsError(
                f"Only {len(kept):,} of {len(self):,} runs succeeded: too few, or too close together, to analyse. "
                "Repair the model, or make more runs."
            )
        return kept

    def sample(self) -> Given:
        categorical = np.array([name in self.categories for name in self.names])
        return Given(self.rows, self.values, self.weights, self.segments, categorical, self.clusters)


class Supply:
    """Where rows come from: the user's own draws, or else a stated distribution. Nothing is learned from draws."""

    def __init__(self, inputs: Any, constraint: Constraint | None, seed: int) -> None:
        given = intake.as_inputs(inputs) if constraint is None else intake.as_joint(inputs, "auto", constraint, seed)
        intake.require_few_inputs(given)
        self.names, self.categories = given.names, given.categories
        self.joint = Fitted(given, "auto", seed) if isinstance(given, Draws) else given
        self._inputs, self._seed = inputs, seed
        self._most = min(MOST_ROWS, _MOST_VALUES // len(self.names))

    @property
    def evidence(self) -> Sample | None:
        return self.joint.data if isinstance(self.joint, Fitted) else None

    def rows(self, budget: int | None) -> Runs:
        if self.evidence is None:
            return self._stated(self.joint, budget, "rows")
        return self._drawn(self.evidence).only(self.evidence.spaced(budget or USUAL_ROWS))

    def with_outputs(self, outputs: Any) -> Runs:
        names, values = intake.given_outputs(self._inputs, self.joint, outputs)
        assert self.evidence is not None
        return self._drawn(self.evidence).given(names, values)

    def independent_rows(self, budget: int | None) -> Runs:
        """Rows with the same marginals and no dependence. From draws, each column is shuffled by itself."""
        if (evidence := self.evidence) is None:
            return self._stated(self.joint.independent(), budget, "independent rows")
        # Beyond a few rows to a draw, the error of the draws' own marginals is all that is left.
        count = min(budget or min(len(evidence.rows), USUAL_ROWS), 4 * len(evidence.rows), self._most)
        rng = stream(self._seed, "independent rows")
        columns = [evidence.rows[resample(evidence.weights, count, rng), i] for i in range(len(self.names))]
        return Runs.independent(self.names, self.categories, np.column_stack(columns))

    def _stated(self, joint: Joint, budget: int | None, stage: str) -> Runs:
        count = min(budget or USUAL_ROWS, self._most)
        frame = joint.sample(count, stream(self._seed, stage))
        return Runs.independent(self.names, self.categories, coded(frame, self.names, self.categories))

    def _drawn(self, evidence: Sample) -> Runs:
        arranged = evidence.weights, evidence.segments, evidence.clusters
        return Runs(self.names, self.categories, evidence.rows, *arranged, (), evidence.rows[:, :0])


_CLUSTERS = 200


class PlainRows(NamedTuple):
    """Rows in different `clusters` are independent."""

    rows: pd.DataFrame
    clusters: Ints
    description: str
    notes: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()
    effective: float = np.inf


def plain_rows(inputs: Any, count: int, rng: np.random.Generator) -> PlainRows:
    """Real draws are used as they are, wherever a distribution rests on any: by weight, and in their chains' order."""
    given = as_inputs(inputs)
    source = (own_draws(given) or given) if isinstance(given, Joint) else given
    joint = source if isinstance(source, Joint) else Fitted(source, "auto", 0)
    stated = given if isinstance(given, Joint) else joint
    provenance = tuple(dict.fromkeys([*stated.notes, *joint.notes])), tuple(stated.files.items())
    if not isinstance(joint, Fitted):
        return PlainRows(
            joint.sample(count, rng), np.arange(count) * _CLUSTERS // count, joint.description, *provenance
        )
    evidence = joint.data
    picks = np.sort(resample(evidence.weights, count, rng))
    clusters = evidence.clusters[evidence.segments[picks]]
    return PlainRows(
        joint.frame(evidence.rows[picks]), clusters, joint.draws.describe(), *provenance, evidence.effective
    )
