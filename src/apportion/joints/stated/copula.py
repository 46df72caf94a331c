"""Any marginals, joined by a Gaussian or Student t copula, or independent."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr

from apportion.arrays import Floats
from apportion.errors import InputError, require_choice
from apportion.joints.joint import OfMarginals
from apportion.joints.mixture import Mixture
from apportion.joints.sampler import IndependentScores, Product, Sampler
from apportion.joints.stated.conversion import SCALES, Links
from apportion.joints.stated.correlation_repair import Repair, nearest_correlation
from apportion.joints.stated.correlations import contradiction, read_correlations, require_known, root
from apportion.joints.stated.student import StudentScores
from apportion.names import list_names


class Copula(OfMarginals):
    """Inputs with any marginals: `Copula({"a": gamma(2), "b": beta(2, 5)}, corr=0.5, scale="spearman")`.

    Args:
        marginals: for each input, a SciPy distribution of either style, a marginal such as `pert(...)`, or a number.
        corr: a matrix, aligned by name if it is labelled; pairs, as {("a", "b"): 0.5} or [("a", "b", 0.5)], with the
            rest 0; or one number for two inputs. Without it the inputs are independent.
        scale: what `corr` measures: "spearman" or "kendall" rank correlation, "pearson" correlation of the inputs
            themselves, or the "latent" correlation that is the copula's parameter. It has no default.
        df: the degrees of freedom of a Student t copula, whose extremes come together. Without it, it is Gaussian.
        repair: whether to take the nearest valid latent matrix when the correlations contradict each other.

    Attributes:
        corr: the correlations as stated.
        latent: the copula's parameter.
        repair: what a repair moved, on the latent scale, or None if there was none.
    """

    def __init__(
        self,
        marginals: Mapping[str, Any],
        corr: Any = None,
        *,
        scale: str | None = None,
        df: float | None = None,
        repair: bool = False,
    ) -> None:
        super().__init__(marginals)
        if scale not in SCALES and (corr is not None or scale is not None):
            raise InputError(
                'Say what `corr` measures, with `scale`: "spearman" or "kendall" for rank correlations, "pearson" for '
                f'those of the inputs themselves, or "latent" for the copula\'s parameter; got {scale!r}.'
            )
        if df is not None and not (isinstance(df, Real) and 1 <= df <= 1e6):
            raise InputError(f"`df` must be from 1 to a million; got {df!r}. Leave it out for a Gaussian copula.")
        if df is not None and corr is None:
            raise InputError("A t copula needs `corr` and `scale`. For independent inputs, leave out `df`.")
        self.scale, self.df = scale or "latent", None if df is None else float(df)
        self.corr = read_correlations([] if corr is None else corr, self.names)
        require_known(self.corr)
        self.latent, self.repair = self._valid(self._converted(), repair)

    def _scores(self) -> Sampler:
        # Independent inputs can share a Gaussian, which is quicker than a product.
        inside = np.isin(self.names, self.dependent) | (self.df is None)
        shape = root(self.latent.to_numpy()[np.ix_(inside, inside)])
        gaussian = Mixture(np.ones(1), np.zeros((1, len(shape))), shape[None])
        scores = gaussian if self.df is None else StudentScores(gaussian, self.df)
        if inside.all():
            return scores
        others = np.flatnonzero(~inside)
        return Product((np.flatnonzero(inside), others), (scores, IndependentScores(len(others))))

    @property
    def description(self) -> str:
        if not self.dependent:
            return super().description
        family = "Gaussian copula" if self.df is None else f"t copula with {self.df:g} degrees of freedom"
        scale = self.scale if self.scale == "latent" else self.scale.capitalize()
        return f"the stated marginals in a {family}, from {scale} correlations{self._repair_note}"

    @cached_property
    def dependent(self) -> tuple[str, ...]:
        if self.df is not None:  # the shared divisor links even uncorrelated inputs
            links = Links(self.marginals, "latent", None)
            varying = tuple(name for name in self.names if not links.obstacle(name))
            return varying if len(varying) > 1 else ()
        linked = np.count_nonzero(self.latent.to_numpy(), axis=0) > 1
        return tuple(name for name, own in zip(self.names, linked, strict=True) if own)

    @property
    def obstacle(self) -> str:
        tied = [name for name in self.discrete if name in self.dependent]
        return f"discrete inputs that depend on others ({list_names(tied)})" if tied else ""

    def independent(self) -> "Copula":
        return Copula(self.marginals)

    def known_dependence(self, measure: str) -> Floats:
        if measure != "tail_limit":
            return self.induced(measure).to_numpy(copy=True)
        strength = np.abs(self.latent.to_numpy())
        if self.df is None:
            return (strength == 1).astype(float)
        return 2 * stdtr(self.df + 1, -np.sqrt((self.df + 1) * (1 - strength) / (1 + strength)))

    def induced(self, scale: str) -> pd.DataFrame:
        """The correlations that the inputs have on this scale, by quadrature. NaN marks those that are undefined."""
        latent = self.latent.to_numpy()
        return self._by_pair(scale, latent if self.df is None else None, latent)

    def attainable(self, scale: str = "pearson") -> pd.DataFrame:
        """The least and the greatest correlation that each pair of marginals allows: `low` and `high`, by pair."""
        ends = {"low": -1.0, "high": 1.0}
        upper = np.triu_indices(len(self.names), 1)
        found = {k: self._by_pair(scale, None, np.full(self.corr.shape, v)).to_numpy()[upper] for k, v in ends.items()}
        names = np.array(self.names)
        return pd.DataFrame(
            found, pd.MultiIndex.from_arrays([names[side] for side in upper], names=["first", "second"])
        )

    @classmethod
    def restored(cls, marginals: Mapping[str, Any], corr: Floats | None, scale: str, df: float | None) -> Self:
        """The joint that these saved attributes came from. Any repair was asked for when it was first made."""
        joint = cls.__new__(cls)
        Copula.__init__(joint, marginals, corr, scale=scale, df=df, repair=True)
        return joint

    @property
    def _repair_note(self) -> str:
        if self.repair is None:
            return ""
        return f", repaired to the nearest valid latent matrix ({self.repair.largest_move})"

    def _by_pair(self, scale: str, nonzero: Floats | None, latent: Floats) -> pd.DataFrame:
        require_choice("scale", scale, SCALES)
        links = Links(self.marginals, scale, self.df)
        defined = np.array([not links.obstacle(name) for name in self.names])
        values = np.where(np.outer(defined, defined), np.eye(len(defined)), np.nan)
        for a, b in combinations(np.flatnonzero(defined), 2):
            if nonzero is None or nonzero[a, b]:
                values[a, b] = values[b, a] = links.between(self.names[a], self.names[b])(latent[a, b])
        return pd.DataFrame(values, index=self.corr.index, columns=self.corr.columns)

    def _converted(self) -> Floats:
        links, stated = Links(self.marginals, self.scale, self.df), self.corr.to_numpy()
        latent, wanted = np.eye(len(stated)), stated != 0
        if self.df is not None and self.scale in ("pearson", "spearman"):  # here a latent 0 need not induce 0
            free = np.array([not links.obstacle(name) for name in self.names])
            wanted |= np.outer(free, free)
        for a, b in np.argwhere(np.triu(wanted, 1)):
            latent[a, b] = latent[b, a] = links.latent(self.names[a], self.names[b], stated[a, b])
        return latent

    def _valid(self, latent: Floats, repair: bool) -> tuple[pd.DataFrame, Repair | None]:
        labelled = pd.DataFrame(latent, index=self.corr.index, columns=self.corr.columns)
        if not (trouble := contradiction(latent, self.names)):
            return labelled, None
        nearest = nearest_correlation(labelled)
        if repair:
            return nearest.matrix, None if nearest.moved.empty else nearest
        as_stated = contradiction(self.corr.to_numpy(), self.names)
        cause = (
            f"No distribution has this `corr`: {as_stated}"
            if as_stated
            else f"This copula cannot give these marginals this `corr`: on the latent scale, {trouble}"
        )
        move = "" if nearest.moved.empty else f", in which {nearest.largest_move}"
        raise InputError(f"{cause}. Correct them, or set `repair` to take the nearest valid latent matrix{move}.")
