"""Stated distributions whose marginals are not given, but follow from a function of other inputs."""

import numpy as np

from apportion.arrays import Floats
from apportion.joints.joint import Joint
from apportion.joints.learned.fitted import Fitted
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.families import Categorical, Empirical
from apportion.joints.stated.marginals import Marginal
from apportion.joints.stated.simulated import Stated
from apportion.randomness import stream

_MARGINAL_ROWS = 200_000


class Implied(Stated):
    def independent(self) -> Joint:
        """The marginals of a large sample, with no dependence."""
        if (draws := self.draws()) is not None:
            return Fitted(draws, "auto", 0).independent()
        rows = self._generated(_MARGINAL_ROWS, stream(0, "marginals"))
        return Copula({name: self._marginal(name, column) for name, column in zip(self.names, rows.T, strict=True)})

    def _marginal(self, name: str, column: Floats) -> Marginal:
        if labels := self.categories.get(name):
            shares = np.bincount(column.astype(int), minlength=len(labels)) / len(column)
            return Categorical(dict(zip(labels, shares, strict=True)))
        return Empirical(column, interpolate=name not in self.discrete)
