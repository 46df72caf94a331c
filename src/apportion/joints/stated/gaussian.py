"""A stated multivariate normal distribution."""

from collections.abc import Mapping, Sequence
from typing import final

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.joints.joint import Joint
from apportion.joints.mixture import THINNEST, Mixture

_ROUNDING = 1e-9  # asymmetry or a negative eigenvalue, of the correlations, that arithmetic alone can cause


@final
class Gaussian(Joint):
    """Jointly normal inputs: `Gaussian(mean={"a": 0, "b": 1}, cov=matrix)`.

    A labelled `cov` is aligned by name. It may be singular, and an input with no variance is fixed.
    """

    def __init__(self, mean: "Mapping[str, float] | pd.Series", cov: ArrayLike | pd.DataFrame) -> None:
        if not isinstance(mean, Mapping | pd.Series) or not len(mean):
            raise InputError('`mean` names the inputs: pass a mapping such as {"a": 0, "b": 1}.')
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
        linked = (self.cov - np.diag(np.diag(self.cov))).any(axis=0)
        return tuple(name for name, own in zip(self.names, linked, strict=True) if own)

    def independent(self) -> "Gaussian":
        return Gaussian(dict(zip(self.names, self.mean, strict=True)), np.diag(np.diag(self.cov)))


def _aligned(cov: ArrayLike | pd.DataFrame, names: Sequence[str]) -> ArrayLike:
    if not isinstance(cov, pd.DataFrame):
        return cov
    labelled = cov.set_axis(cov.columns, axis=0) if isinstance(cov.index, pd.RangeIndex) and cov.ndim == 2 else cov
    if isinstance(labelled.columns, pd.RangeIndex):
        return labelled.to_numpy()
    labelled = labelled.rename(index=str, columns=str)
    missing = [name for name in names if name not in labelled.index or name not in labelled.columns]
    if missing:
        raise InputError(f"`cov` has no row and column for `{missing[0]}`. Label it with the names in `mean`.")
    return labelled.loc[list(names), list(names)].to_numpy()


def _numbers(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must hold numbers only: {error}.") from error
    if numbers.shape != shape:
        raise InputError(f"`{name}` has shape {numbers.shape}, but {shape[0]} inputs need {shape}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"`{name}` holds a missing or infinite value. Give every entry a number.")
    return numbers


def _root(cov: Floats, mean: Floats, names: Sequence[str]) -> Floats:
    variances = np.diag(cov)
    if variances.min() < 0:
        raise InputError(f"The variance of `{names[variances.argmin()]}` is negative. Correct the diagonal of `cov`.")
    # A fixed input gets a spread that rounding removes.
    spreads = np.where(variances > 0, np.sqrt(variances), np.maximum(np.abs(mean), 1e-100) * THINNEST)
    correlations = cov / np.outer(spreads, spreads)
    asymmetry = np.abs(correlations - correlations.T)
    if asymmetry.max() > _ROUNDING:
        a, b = np.unravel_index(asymmetry.argmax(), cov.shape)
        raise InputError(
            f"`cov` is not symmetric: it gives `{names[a]}` and `{names[b]}` both {cov[a, b]:g} and {cov[b, a]:g}. "
            "Fill in both triangles alike."
        )
    values, vectors = np.linalg.eigh(correlations)
    if values[0] < -_ROUNDING:
        loadings = np.abs(vectors[:, 0])
        involved = ", ".join(f"`{names[j]}`" for j in np.flatnonzero(loadings > loadings.max() / 3))
        raise InputError(
            f"No distribution has this `cov`: the correlations of {involved} contradict each other "
            f"(eigenvalue {values[0]:.3g}). Check them, and give them with more digits if they were rounded."
        )
    exact = values < len(values) * np.finfo(float).eps * values[-1]
    return spreads[:, None] * vectors * np.sqrt(np.where(exact, THINNEST**2, values))
