"""The normal approximation to a run's estimates, in coordinates where every point is valid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from apportion.errors import InputError
from apportion.joints.stated.families import fixed, lognormal, normal
from apportion.joints.stated.marginals import Marginal, Normal, Tabulated
from apportion.names import list_names, quote
from apportion.readers.reported import Reported, split_covariance
from apportion.readers.variability import Variability

_ROUNDING = 1e-3  # The most negative eigenvalue of the correlations that printing them can cause.
_NOTABLE_SHARE = 1e-3
_COORDINATE = "from a normal coordinate that keeps the matrix valid"


class Approximation(NamedTuple):
    """A Gaussian copula of coordinates. Each is its parameter, apart from the pairs of the `linked` matrices."""

    marginals: dict[str, Marginal]
    latent: pd.DataFrame
    linked: list[Variability]


def approximate(run: Reported, names: Sequence[str]) -> Approximation:
    """The coordinates' covariance follows from that of the estimates to first order (the delta method)."""
    free = [name for name in names if name in run.errors]
    errors = run.errors[free].to_numpy()
    correlations = np.eye(len(free)) if run.correlations is None else run.correlations.loc[free, free].to_numpy()
    if free and (least := np.linalg.eigvalsh(correlations)[0]) < -_ROUNDING:
        raise InputError(
            f"The correlations of the estimates in {run.source} contradict each other (eigenvalue {least:.3g}), so the "
            "covariance step failed. Run it again, or use the results of a bootstrap or SIR."
        )
    spreads = {name for matrix in run.matrices for name in matrix.diagonal}
    if negative := [name for name in run.values.index if name in spreads and run.values[name] < 0]:
        raise InputError(f"The spread {quote(negative[0])} is negative in {run.source}. Copy the file again.")
    pairs = {name for matrix in run.matrices for name in matrix.pairs.values()}
    marginals = {
        name: _marginal(run, name, "positive" if name in spreads else "natural" if name in pairs else None)
        for name in names
    }

    # How far each coordinate moves for one standard error of each estimate.
    slopes = pd.DataFrame(np.diag(errors), free, free)
    linked = [own for matrix in run.matrices if (own := _varying(matrix, free)).pairs]
    centres: dict[str, float] = {}
    for matrix in linked:
        centres |= (centre := _coordinates(run, matrix, {}))
        moving = [name for name in centre if name in free]
        for name in set(matrix.linked).intersection(free):
            step = 1e-6 * run.errors[name]
            above, below = (_coordinates(run, matrix, {name: run.values[name] + shift}) for shift in (step, -step))
            slopes.loc[moving, name] = [(above[pair] - below[pair]) / 2e-6 for pair in moving]
    deviations, latent = split_covariance(
        pd.DataFrame(slopes.to_numpy() @ correlations @ slopes.to_numpy().T, free, free)
    )
    for name, value in centres.items():
        marginals[name] = Normal(value, deviations[name], _COORDINATE) if name in free else fixed(value)
    return Approximation(marginals, latent.clip(-1, 1), linked)


def sign_notes(marginals: Mapping[str, Marginal]) -> list[str]:
    """The estimation's bounds are not in its output, so a parameter that must be positive may not be."""
    shares = {
        name: ndtr(-own.mean / own.sd)
        for name, own in marginals.items()
        if isinstance(own, Normal) and own.mean > 0 and own.description != _COORDINATE
    }
    if not (risky := [name for name, share in shares.items() if share > _NOTABLE_SHARE]):
        return []
    return [
        f"Positive as estimated, but negative in up to {max(shares.values()):.1%} of the rows: {list_names(risky)}. "
        "Name any that must stay positive with `positive=`."
    ]


def _marginal(run: Reported, name: str, scale: str | None) -> Marginal:
    value, scale = float(run.values[name]), scale or run.scales.get(name, "natural")
    if name not in run.errors:
        return fixed(value)
    error = float(run.errors[name])
    if scale == "natural":
        return normal(value, error)
    if scale == "logit":
        centre, sd = logit(value), error / (value * (1 - value))
        return Tabulated.of(lambda scores: expit(centre + sd * scores), (0.0, 1.0), f"logit-normal(median={value:g})")
    try:
        return lognormal(median=value, log_sd=error / value) if scale == "log" else lognormal(mean=value, sd=error)
    except (InputError, OverflowError):
        raise InputError(
            f"{quote(name)} must be positive, but {run.source} gives it as {value:g} with a standard error of "
            f"{error:g}. If it lies at its bound, fix it there and estimate again, or use a bootstrap."
        ) from None


def _varying(matrix: Variability, free: Sequence[str]) -> Variability:
    """Without the blocks that are fixed, which need not even be positive definite."""
    pairs = {
        (row, column): name
        for (row, column), name in matrix.pairs.items()
        if not {name, matrix.diagonal[row], matrix.diagonal[column]}.isdisjoint(free)
    }
    return replace(matrix, pairs=pairs)


def _coordinates(run: Reported, matrix: Variability, changes: Mapping[str, float]) -> dict[str, float]:
    try:
        with np.errstate(invalid="raise"):
            return matrix.unconstrained(
                {name: run.values[name] for name in (*matrix.diagonal, *matrix.linked)} | dict(changes)
            )
    except (np.linalg.LinAlgError, FloatingPointError):
        raise InputError(
            f"In {run.source}, {list_names(matrix.linked)} make a matrix that is not positive definite, or only just. "
            "A normal approximation fails there: simplify the block, or use the results of a bootstrap or SIR."
        ) from None
