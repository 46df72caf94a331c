"""Checking what a user hands to a study."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.draws import Draws, Patterns, as_draws, list_names, match_names
from apportion.errors import InputError
from apportion.joints import Fitted, Joint
from apportion.joints.rules import Constraint, LogDensity, satisfies
from apportion.models.outputs import as_table

MOST_INPUTS = 500
MOST_INDICES = 300_000  # inputs times outputs


def as_inputs(inputs: Any) -> Joint | Draws:
    return inputs if isinstance(inputs, Joint) else as_draws(inputs)


def own_density(inputs: Any) -> LogDensity | None:
    """The log density that a calibration's draws came from."""
    return inputs.as_inputs()[1] if hasattr(type(inputs), "as_inputs") else None


def as_joint(inputs: Any, sampler: Any, constraint: Constraint | None, seed: int) -> Joint:
    """Draws are not fitted yet: a broken model should show before any time is spent on them."""
    if isinstance(inputs, Joint) and sampler != "auto":
        raise InputError(
            "`sampler` says how to learn a distribution from draws, but `inputs` is one already. Leave it out."
        )
    given = as_inputs(inputs)
    require_few_inputs(given)
    if isinstance(given, Joint) and not isinstance(given, Fitted):
        return (given if constraint is None else given.where(constraint)).conditionable(seed)
    joint = Fitted(given, sampler, seed) if isinstance(given, Draws) else given
    if constraint is None:
        return joint
    broken = ~satisfies(constraint, joint.draws.to_frame())
    if broken.any():
        raise InputError(
            f"{broken.sum():,} of the {len(broken):,} draws break the constraint. Correct it, or remove those draws."
        )
    return joint


def given_outputs(inputs: Any, joint: Joint, outputs: Any) -> tuple[tuple[str, ...], Floats]:
    """The names of outputs that came with the draws, and their values at each distinct draw."""
    if not isinstance(joint, Fitted) or (isinstance(inputs, Joint) and inputs is not joint):
        raise InputError(
            "`outputs` belong to draws. Pass the rows that they were computed at as `inputs`, or give a model."
        )
    draws = joint.draws
    if isinstance(outputs, Draws):
        outputs = outputs.to_frame()
    # Draws are sorted by chain. Outputs of a raw table follow that table; outputs of a `Draws` follow its own rows.
    raw = not isinstance(inputs, Draws | Joint) and draws.source_rows is not None
    index = inputs.index if isinstance(inputs, pd.DataFrame) else pd.RangeIndex(len(draws))
    if isinstance(outputs, np.ndarray | pd.Series | pd.DataFrame) and outputs.ndim and len(outputs) != len(index):
        raise InputError(f"`outputs` has {len(outputs):,} rows, and there are {len(index):,} draws. Give one for each.")
    table = as_table(outputs, index, joint.names)
    values = table.to_numpy(float)[draws.source_rows if raw else slice(None)]
    return tuple(table.columns), values[joint.data.sources]


def require_size(joint: Joint, outputs: int) -> None:
    if outputs * len(joint.names) > MOST_INDICES:
        raise InputError(
            f"{outputs:,} outputs of {len(joint.names)} inputs are too many: "
            f"the limit is {MOST_INDICES // len(joint.names):,}. "
            "Return fewer time points, or split the outputs between analyses."
        )


def require_few_inputs(given: Joint | Draws) -> None:
    if len(given.names) > MOST_INPUTS:
        raise InputError(
            f"There are {len(given.names):,} inputs, and the limit is {MOST_INPUTS}. "
            "Select the columns that the model reads."
        )


def split_off_outputs(draws: Draws, patterns: Patterns) -> tuple[Draws, pd.DataFrame]:
    """The inputs and the outputs, row for row."""
    outputs = match_names(draws.names, patterns)
    inputs = [name for name in draws.names if name not in outputs]
    if not inputs:
        raise InputError(f"The outputs take every column ({list_names(outputs)}), which leaves no inputs. Name fewer.")
    notes = (*draws.notes, f"Took {list_names(outputs)} as outputs, not inputs.")
    # The outputs were put in order with the inputs, so the rows' places in the files no longer matter.
    return replace(draws.select(inputs), notes=notes, source_rows=None), draws.to_frame()[outputs]


def inputs_and_outputs(inputs: Any, model: object, outputs: Any) -> tuple[Any, Any]:
    """As given, unless `outputs` names columns of `inputs`."""
    if (model is None) == (outputs is None):
        raise InputError("Give either a model, or its `outputs` at the draws, and not both.")
    named = isinstance(outputs, str) or (isinstance(outputs, list | tuple) and set(map(type, outputs)) == {str})
    return split_off_outputs(as_draws(inputs), outputs) if named else (inputs, outputs)
