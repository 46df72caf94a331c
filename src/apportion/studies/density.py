"""The user's log density, checked and counted."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.errors import InputError
from apportion.joints import Fitted, Joint
from apportion.measures.double_loop import Estimator

LogDensity = Callable[[pd.DataFrame], Any]

_BATCH = 8_192
_FIRST_LOOK = 64
_HAVE_A_DENSITY = ("auto", "mixture", "gaussian-copula")


def require_usable(log_density: LogDensity, joint: Joint, estimator: Estimator | None) -> None:
    """Refuse, before any model run, a density that cannot serve these inputs."""
    if not isinstance(joint, Fitted):
        raise InputError(
            "`log_density` corrects a distribution learned from draws; a stated one is exact. Leave it out."
        )
    if joint.method not in _HAVE_A_DENSITY:
        raise InputError(f"`log_density` needs one of the samplers {', '.join(_HAVE_A_DENSITY)}. Choose one of those.")
    if estimator is not None:
        raise InputError("`log_density` works with the default estimator only. Leave one of the two out.")
    if joint.discrete:
        raise InputError(f"`log_density` needs continuous inputs, and `{joint.discrete[0]}` is not. Leave it out.")
    values = _called(log_density, joint.frame(joint.evidence.rows[joint.evidence.spaced(_FIRST_LOOK)]))
    if not np.isfinite(values).all():
        raise InputError(
            f"The log density is not finite at {(~np.isfinite(values)).sum()} of {len(values)} of your own draws. "
            "It must be the one that they were drawn from, on the scale of their columns."
        )


def evaluate(log_density: LogDensity, joint: Joint, rows: Floats, admitted: Bools) -> Floats:
    """Rows that are not admitted, or that have no finite density, get none."""
    values, places = np.full(len(rows), -np.inf), np.flatnonzero(admitted)
    for start in range(0, len(places), _BATCH):
        batch = places[start : start + _BATCH]
        values[batch] = _called(log_density, joint.frame(rows[batch]))
    return np.where(np.isfinite(values), values, -np.inf)


def _called(log_density: LogDensity, rows: pd.DataFrame) -> Floats:
    contract = "It is given a DataFrame of the inputs, and must return one number for each row."
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(log_density(rows), float)
    except Exception as error:
        raise InputError(f"The log density raised {type(error).__name__}: {error}. {contract}") from error
    if values.shape != (len(rows),):
        raise InputError(f"The log density gave shape {values.shape} for {len(rows):,} rows. {contract}")
    return values
