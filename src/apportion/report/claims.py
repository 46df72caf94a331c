"""What the intervals of one output support. Every test here uses the limit that argues against the claim."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from apportion.arrays import Bools, Floats
from apportion.report.findings import Findings
from apportion.report.grid import Grid, Intervals
from apportion.report.views import Single

ZERO = 0.0005  # prints as 0.000
NEGLIGIBLE = 0.02  # a share of the variance that counts as "about 0"
SMALL = 0.05  # counts as about 0 too, beside a share that is FAR_LARGER times as large
FAR_LARGER = 5
CORRELATED = 0.25
DETERMINED = 0.75  # the R squared, on ranks, from which other inputs can stand in for one


@dataclass(frozen=True)
class Claims:
    """One output's indices by input. Methods return positions of inputs, in the order of their rank.

    `first` is what learning an input removes, `total` what it leaves as the only unknown, and `own` the first
    independent index.
    """

    grid: Grid
    threshold: float
    ranking: list[int]
    influential: list[int]
    lead: Intervals
    first: Intervals
    total: Intervals
    own: Intervals
    peak: Intervals
    directions: Floats
    correlations: Floats

    @classmethod
    def of(cls, view: Single, findings: Findings) -> Self:
        grid = view.grid

        def by_input(*alternatives: str) -> Intervals:
            values = grid.measure(next((name for name in alternatives if name in grid.measures), ""))
            return Intervals(values.estimate[0], values.low[0], values.high[0])

        correlations = findings.correlations.reindex(index=grid.inputs, columns=grid.inputs).to_numpy(dtype=float)
        directions = findings.directions.reindex(index=[view.output], columns=grid.inputs).to_numpy(dtype=float)
        return cls(
            grid=grid,
            threshold=findings.threshold,
            ranking=grid.ranking(findings.threshold),
            influential=grid.influential(findings.threshold),
            lead=by_input(grid.lead),
            first=by_input("first_full", "first"),
            total=by_input("total_independent", "total"),
            own=by_input("first_independent"),
            peak=grid.peak(),
            directions=directions[0],
            correlations=np.where(np.eye(len(correlations), dtype=bool), 0.0, np.nan_to_num(correlations)),
        )

    def leading(self) -> list[int]:
        """The influential inputs, less those that owe this to another index while their leading one is small."""
        return [i for i in self.influential if self.lead.estimate[i] > min(SMALL, self.threshold)] or self.influential

    def borderline(self) -> list[int]:
        """Inputs that the intervals place on neither side of the threshold."""
        settled = (self.peak.low > self.threshold) | (self.peak.high <= self.threshold)
        return [i for i in self.ranking if not settled[i]]

    def indistinct_from_zero(self) -> list[int]:
        return [i for i in self.ranking if self.peak.low[i] < ZERO]

    def slight(self) -> list[int]:
        """Inputs with some effect, all of whose indices are small."""
        small = (self.peak.low >= ZERO) & (self.peak.high < min(SMALL, self.threshold / 2))
        proxies = self.proxies()
        return [i for i in self.ranking if small[i] and i not in proxies]

    def redundant(self) -> list[int]:
        """Inputs that add about nothing once the others are known."""
        small = (self.total.high < NEGLIGIBLE) | ((self.total.high < SMALL) & self._mostly_shared())
        return [i for i in self.ranking if small[i]]

    def all_stand_in(self) -> bool:
        """Whether something matters, and yet no influential input is needed once the others are known."""
        redundant = self.redundant()
        clear = bool(self._mostly_shared()[self.influential].any())
        return clear and all(i in redundant for i in self.influential)

    def proxies(self) -> list[int]:
        """Redundant inputs that nevertheless tell something about the output."""
        shared = self._mostly_shared()
        return [i for i in self.redundant() if shared[i]]

    def _mostly_shared(self) -> Bools:
        return self.peak.low > np.maximum(NEGLIGIBLE, FAR_LARGER * self.total.high)

    def carriers(self, proxy: int) -> list[int]:
        """The needed inputs that `proxy` mainly correlates with, if that is enough to account for its effect.

        An input with correlation r passes on at most about r squared of its share. Several add as amplitudes.
        """
        strength = np.where(self.total.low > ZERO, np.abs(self.correlations[proxy]), 0.0)
        strength[self.redundant()] = 0.0
        passed_on = strength**2 * np.clip(np.nan_to_num(self.peak.high), 0.0, 1.0)
        found = np.flatnonzero((strength > 0.1) & (FAR_LARGER * passed_on >= passed_on.max())).tolist()
        # Rank correlations understate linear ones a little.
        enough = np.sqrt(passed_on[found]).sum() ** 2 >= 0.75 * self.peak.low[proxy]
        return found if enough else []

    def stand_ins(self) -> list[int]:
        """Inputs that are redundant because of each other, so that none of them is the true cause."""
        if self.all_stand_in():
            return self.influential
        redundant = self.redundant()
        matrix = self.correlations[np.ix_(redundant, redundant)] + np.eye(len(redundant))
        # The inverse's diagonal is 1 / (1 - R squared). The ridge keeps exact copies finite.
        inflation = dict(zip(redundant, np.linalg.pinv(matrix + 1e-6 * np.eye(len(matrix))).diagonal(), strict=True))
        return [i for i in self.proxies() if inflation[i] > 1 / (1 - DETERMINED) and not self.carriers(i)]

    def only_together(self) -> list[int]:
        """Influential inputs that leave far more variance when unknown than learning them alone would remove."""
        return [i for i in self.influential if self.total.low[i] > max(2 * self.first.high[i], NEGLIGIBLE)]

    def monotone(self) -> list[int]:
        """Influential inputs with a clear effect of their own, most of which is a trend in one direction."""
        borrowed = set(self.proxies()) - set(self.stand_ins())
        return [
            i
            for i in self.influential
            if i not in borrowed
            and self.first.low[i] > NEGLIGIBLE
            and self.directions[i] ** 2 >= max(CORRELATED**2, self.first.estimate[i] / 2)
        ]
