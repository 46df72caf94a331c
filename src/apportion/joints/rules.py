"""Users' rules on which rows are possible."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Bools
from apportion.errors import InputError

Constraint = Callable[[pd.DataFrame], Any]
LogDensity = Callable[[pd.DataFrame], Any]


def satisfies(rule: Constraint, rows: pd.DataFrame, subject: str = "The constraint") -> Bools:
    try:
        verdicts = np.asarray(rule(rows))
    except Exception as error:
        raise InputError(
            f"{subject} raised {type(error).__name__}: {error}. It is given a DataFrame of the inputs, and must "
            "return True or False for each row."
        ) from error
    if verdicts.shape != (len(rows),) or verdicts.dtype != bool:
        raise InputError(
            f"{subject} must return True or False for each of {len(rows):,} rows, but gave {verdicts.dtype} "
            f"values of shape {verdicts.shape}."
        )
    return verdicts
