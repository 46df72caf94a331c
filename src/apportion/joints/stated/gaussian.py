"""Stated multivariate normal and lognormal distributions."""

from collections.abc import Mapping, Sequence
from typing import Any, final

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.joint import Joint
from apportion.joints.mixture import THINNEST, Mixture
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.correlations import as_array, contradiction, labelled_square, require_symmetric, root
from apportion.joints.stated.families import fixed, lognormal, normal
from apportion.joints.stated.marginals import Marginal
from apportion.names import list_names, require_unique


@final
class Gaussian(Joint):
    """Jointly normal inputs: `Gaussian(mean={"a": 0, "b": 1}, cov=matrix)`.

    A labelled `cov` is aligned by name. It may be singular, and an input with no variance is fixed.
    """

    def __init__(self, mean: "Mapping[str, float] | pd.Series", cov: ArrayLike | pd.DataFrame) -> None:
        if not isinstance(mean, Mapping | pd.Series) or not len(mean):
            raise InputError('`mean` names the inputs: pass a mapping such as {"a": 0, "b": 1}.')
        require_unique((str(name) for name, _ in mean.items()), "`mean`")
        means = dict(mean.items())
        self.names = tuple(map(str, means))
        self.mean = _numbers(list(means.values()), "mean", (len(means),))
        self.cov = _numbers(_aligned(cov, self.names), "cov", (len(means), len(means)))
        self._sampler = Mixture(np.ones(1), self.mean[None], _root(self.cov, self.mean, self.names)[None])

    @property
    def sampler(self) -> Mixture:
        return self._sampler

    @property
    def description(self) -> str:
        return "the stated Gaussian distribution"

    @property
    def dependent(self) -> tuple[str, ...]:
        linked = np.count_nonzero(self.cov, axis=0) > 1
        return tuple(name for name, own in zip(self.names, linked, strict=True) if own)

    def independent(self) -> "Gaussian":
        return Gaussian(dict(zip(self.names, self.mean, strict=True)), np.diag(np.diag(self.cov)))

    def known_marginals(self, *, before_constraints: bool = False) -> dict[str, Marginal]:
        return self.as_copula().known_marginals()

    def known_dependence(self, measure: str) -> Floats:
        return self.as_copula().known_dependence(measure)

    def as_copula(self) -> Copula:
        """The same distribution, as normal marginals in a Gaussian copula."""
        spreads = np.sqrt(np.diag(self.cov))
        marginals = {
            name: normal(mean, sd) if sd else fixed(mean)
            for name, mean, sd in zip(self.names, self.mean.tolist(), spreads.tolist(), strict=True)
        }
        units = np.outer(spreads, spreads)
        corr = np.where(np.eye(len(spreads)), 1.0, self.cov / np.where(units > 0, units, np.inf))
        return Copula(marginals, corr, scale="latent")


def _aligned(cov: ArrayLike | pd.DataFrame, names: Sequence[str]) -> ArrayLike:
    labelled = labelled_square(cov, "cov")
    if not isinstance(labelled, pd.DataFrame):
        return labelled
    if missing := [name for name in names if name not in labelled]:
        raise InputError(f"`cov` has no row and column for `{missing[0]}`. Label it with the names in `mean`.")
    return labelled.loc[list(names), list(names)].to_numpy()


def _numbers(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    numbers = as_array(values, name, shape)
    if not np.isfinite(numbers).all():
        raise InputError(f"`{name}` holds a missing or infinite value. Give every entry a number.")
    return numbers


def _root(cov: Floats, mean: Floats, names: Sequence[str]) -> Floats:
    variances = np.diag(cov)
    if variances.min() < 0:
        raise InputError(
            f"The variance of `{names[int(variances.argmin())]}` is negative. Correct the diagonal of `cov`."
        )
    # A fixed input gets a spread that rounding removes.
    spreads = np.where(variances > 0, np.sqrt(variances), np.maximum(np.abs(mean), 1e-100) * THINNEST)
    units = np.outer(spreads, spreads)
    require_symmetric(cov, units, names, "cov")
    if trouble := contradiction(cov / units, names):
        raise InputError(
            f"No distribution has this `cov`: {trouble}. Check them, and give them with more digits if they were "
            "rounded. nearest_correlation gives the nearest valid correlations."
        )
    return spreads[:, None] * root(cov / units)


ByInput = Mapping[str, float]


@final
class LogNormal(Copula):
    """Positive inputs with jointly normal logarithms: `LogNormal(mean={"cl": 5, "v": 40}, cv=0.3, corr=0.5)`.

    With means M, CVs c and correlations r, the logarithms have covariance S_ij = ln(1 + r_ij c_i c_j) and means
    ln M_i - S_ii / 2. Each r_ij must lie within the range that its two CVs allow, which `attainable` gives.

    Args:
        mean: each input's arithmetic mean.
        cv: each input's standard deviation over its mean, or one number for all. A CV of 0 fixes the input.
        corr: as for `Copula`.
        median: each input's geometric mean, in place of `mean`.
        scale: "pearson" for correlations of the inputs themselves, "latent" for those of their logarithms, or
            "spearman" or "kendall".
        repair: as for `Copula`.
    """

    def __init__(
        self,
        *,
        cv: ByInput | float,
        mean: ByInput | None = None,
        median: ByInput | None = None,
        corr: Any = None,
        scale: str = "pearson",
        repair: bool = False,
    ) -> None:
        kind, centres = ("median", median) if mean is None else ("mean", mean)
        if (mean is None) == (median is None) or centres is None or not hasattr(centres, "items"):
            raise InputError('Give either `mean` or `median`, by input: a mapping such as {"cl": 5, "v": 40}.')
        names = [name for name, _ in centres.items()]
        spreads = dict(cv.items()) if hasattr(cv, "items") else dict.fromkeys(names, cv)
        if lone := [str(name) for name in dict.fromkeys([*names, *spreads]) if (name in names) != (name in spreads)]:
            raise InputError(f"Only one of `{kind}` and `cv` names {list_names(lone)}. Name the same inputs in both.")
        marginals = {}
        for name, centre in centres.items():
            try:
                marginals[name] = lognormal(**{kind: centre, "cv": spreads[name]})
            except InputError as error:
                raise InputError(f"`{name}`: {error}") from error
        super().__init__(marginals, corr, scale=scale, repair=repair)

    @property
    def description(self) -> str:
        return f"the stated lognormal distribution{self._repair_note if self.dependent else ', independent'}"

    def independent(self) -> "LogNormal":
        return LogNormal.restored(self.marginals, None, self.scale, None)
