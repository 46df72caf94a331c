"""Plain rows of the inputs, for the methods that need no special design, and their outputs.

Real draws are used as they are wherever a distribution rests on any. Nothing is learned from them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import evenly_spaced
from apportion.draws import Draws
from apportion.draws.draws import coded
from apportion.draws.sample import Sample, resample
from apportion.errors import FailedRunsError
from apportion.intervals import Interval
from apportion.joints import Fitted, Joint
from apportion.joints.joint import own_draws
from apportion.joints.quasi_random import block_starts, points, whole_blocks
from apportion.joints.rules import Constraint
from apportion.names import list_names
from apportion.results import untrusted
from apportion.results.result import Result
from apportion.results.tabulate import tabulate
from apportion.study import intake
from apportion.study.loop import Loop, Steps
from apportion.study.model_check import HARMLESS
from apportion.study.outputs import describe_failures

MOST_VALUES = 20_000_000  # in any one array of inputs or outputs
_MOST_ROWS = 1_000_000
_FEW_SEGMENTS = 32  # for methods that keep a table for each
_MANY_SEGMENTS = 200  # for those that keep only sums, whose intervals then have more degrees of freedom


class Supply:
    """Where a method's rows come from.

    Attributes:
        draws: the distinct draws, or None for a distribution that rests on none.
        notes: on what was read, and on any runs that were dropped.
    """

    def __init__(
        self,
        loop: Loop,
        inputs: Any,
        outputs: Any = None,
        constraint: Constraint | None = None,
        order: Sequence[str] = (),
    ) -> None:
        """The model is given the columns in `order`, if that is not the inputs' own."""
        self._order = list(order)
        self._loop, (self._inputs, self._outputs) = loop, intake.split_named(inputs, outputs)
        if constraint is None:
            given = intake.require_few_inputs(intake.as_inputs(self._inputs))
        else:
            given = intake.as_joint(self._inputs, "auto", constraint, loop.seed)
        self.joint = given if isinstance(given, Joint) else Fitted(given, "auto", loop.seed)
        real = self.joint if isinstance(self.joint, Fitted) else own_draws(self.joint)
        self._real = Fitted(real, "auto", loop.seed) if isinstance(real, Draws) else real
        self.names, self.categories = self.joint.names, self.joint.categories
        self.notes = list(dict.fromkeys([*self.joint.notes, *(self._real.notes if self._real else ())]))
        self.most_rows = min(_MOST_ROWS, MOST_VALUES // len(self.names))

    @property
    def draws(self) -> Sample | None:
        return None if self._real is None else self._real.data

    @property
    def description(self) -> str:
        return self.joint.description if self._real is None else self._real.draws.describe()

    def frame(self, sample: Sample) -> pd.DataFrame:
        frame = self.joint.frame(sample.rows)
        return frame[self._order] if self._order else frame

    def spaced(self, count: int, rng: np.random.Generator) -> Sample:
        """At most `count` distinct rows: draws evenly spaced along their chains, with their weights, or random rows."""
        if self.draws is None:
            return self._random(self.joint, min(count, self.most_rows), rng, _FEW_SEGMENTS)
        # Some of the rows that the whole budget would take, so that stored runs serve whatever the checks keep back.
        picks = self.draws.spaced(count + (self._loop.spare or 0))
        return self.draws.only(picks[evenly_spaced(len(picks), count)])

    def quasi_random(self, count: int, rng: np.random.Generator) -> Sample:
        """As `spaced`, with the rows of a stated distribution from one Sobol' sequence, a block to a segment."""
        if self.draws is not None:
            return self.spaced(count, rng)
        sampler, count = self.joint.sampler, whole_blocks(count)
        return Sample.independent(sampler.generate(points(count, sampler.noise_size, rng)), len(block_starts(count)))

    def resampled(self, count: int, rng: np.random.Generator) -> Sample:
        """Exactly `count` rows of equal weight: draws by their weights, in their chains' order, or random rows."""
        if self.draws is None:
            return self._random(self.joint, count, rng, _MANY_SEGMENTS)
        return replace(self.draws.only(np.sort(resample(self.draws.weights, count, rng))), weights=np.ones(count))

    def independent(self, count: int, rng: np.random.Generator) -> Sample:
        """Rows with the same marginals and no dependence. From draws, each column is shuffled by itself."""
        if (draws := self.draws) is None:
            return self._random(self.joint.independent(), min(count, self.most_rows), rng, _FEW_SEGMENTS)
        # Beyond a few rows to a draw, the error of the draws' own marginals is all that is left.
        count = min(count, 4 * len(draws), self.most_rows)
        columns = [column[resample(draws.weights, count, rng)] for column in draws.rows.T]
        return Sample.independent(np.column_stack(columns), _FEW_SEGMENTS)

    def evaluated(self, sample: Sample, least: int) -> Steps[Sample]:
        """`sample` with the model's outputs, or all the draws with the outputs given. `least` rows must have them."""
        if self._outputs is None:
            values = yield from self._loop.run(self.frame(sample))
        else:
            table = intake.given_outputs(self._inputs, self.joint, self._outputs)
            assert self.draws is not None
            sample, values = self.draws, self._loop.accept(self.frame(self.draws), table)
        if noisy := [self._loop.outputs[j] for j in np.flatnonzero(self._loop.noise > HARMLESS).tolist()]:
            self.notes.append(
                f"The model gave other values of {list_names(noisy)} for the same rows, which is taken for noise. If "
                "it is not stochastic, check that it keeps the order of its rows and treats each by itself."
            )
        sample = sample.with_values(untrusted.without_rounding(values))
        if np.isnan(values).any():
            self.notes.append(f"{self.failure(sample)} They were dropped.")
        return self.successes(sample, least)

    def failure(self, sample: Sample) -> str:
        return describe_failures(self.frame(sample), self._loop.outputs, sample.values)

    def successes(self, sample: Sample, least: int) -> Sample:
        if (good := ~np.isnan(sample.values).any(axis=1)).all():
            return sample
        kept = sample.only(np.flatnonzero(good))
        if (
            len(kept) < least
            or len(kept.clusters) < min(len(sample.clusters), _FEW_SEGMENTS // 4)
            or not kept.clusters.any()
        ):
            raise FailedRunsError(
                f"{self.failure(sample)} Only {len(kept):,} succeeded: too few, or too close together, to analyse. "
                "Repair the model, or make more runs."
            )
        return kept

    def result(self, sample: Sample, measures: Mapping[str, Interval], **fields: Any) -> Result:
        """Label `measures`, each of (outputs, inputs), that came from `sample`. The `fields` are `tabulate`'s."""
        usual: dict[str, Any] = {
            "inputs": self.names,
            "notes": self.notes,
            "given_success": self._loop.failed > 0,
            "unordered": list(self.categories),
            "categories": self.categories,
            "population": sample,
        }
        return tabulate(
            measures,
            outputs=self._loop.outputs,
            rows=sample.rows,
            values=sample.values,
            weights=sample.weights,
            files=self.joint.files,
            **usual | self._loop.provenance | fields,
        )

    def _random(self, joint: Joint, count: int, rng: np.random.Generator, segments: int) -> Sample:
        return Sample.independent(coded(joint.sample(count, rng), self.names, self.categories), segments)
