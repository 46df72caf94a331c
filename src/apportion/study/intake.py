"""Checking what a user hands to a study."""

import os
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from apportion.coordinates import parse, variables_in
from apportion.draws import Draws, Patterns, as_draws, list_names, match_names
from apportion.draws.alignment import output_rows, row_index, split_labels
from apportion.draws.convert import from_other_groups
from apportion.errors import InputError
from apportion.joints import Fitted, Joint
from apportion.joints.joint import own_draws
from apportion.joints.rules import Constraint, LogDensity, satisfies
from apportion.models import Model
from apportion.models.outputs import given_table
from apportion.readers.formats import read_outputs

MOST_INPUTS = 500
THRESHOLD = 0.1  # the share of the variance above which an input is called influential

Inputs = TypeVar("Inputs", bound=Joint | Draws)


def as_inputs(inputs: Any) -> Joint | Draws:
    return inputs if isinstance(inputs, Joint) else as_draws(inputs)


def as_threshold(threshold: Any) -> float:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise InputError(f"`threshold` is a share of the variance, from 0 to 1; got {threshold!r}.")
    return float(threshold)


def own_density(inputs: Any) -> LogDensity | None:
    """The log density that a calibration's draws came from."""
    return inputs.as_inputs()[1] if hasattr(type(inputs), "as_inputs") else None


def as_joint(inputs: Any, sampler: Any, constraint: Constraint | None, seed: int) -> Joint:
    """Draws are not fitted yet: a broken model should show before any time is spent on them."""
    if isinstance(inputs, Joint) and sampler != "auto":
        raise InputError(
            "`sampler` says how to learn a distribution from draws, but `inputs` is one already. Leave it out."
        )
    given = require_few_inputs(as_inputs(inputs))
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


def names_a_file(outputs: Any) -> bool:
    """Whether `outputs` is a file, or a file and then the patterns of its columns to use."""
    first = outputs[0] if isinstance(outputs, list | tuple) and outputs else outputs
    return isinstance(first, os.PathLike) or (isinstance(first, str) and "." in first and os.path.isfile(first))  # noqa: PTH113


def given_outputs(inputs: Any, joint: Joint, outputs: Any) -> pd.DataFrame:
    """The outputs that came with the draws, at each distinct draw."""
    if not isinstance(joint, Fitted) or (isinstance(inputs, Joint) and inputs is not joint):
        raise InputError(
            "`outputs` belong to draws. Pass the rows that they were computed at as `inputs`, or give a model."
        )
    draws = joint.draws
    if names_a_file(outputs):
        path, *patterns = outputs if isinstance(outputs, list | tuple) else [outputs]
        outputs, labels = read_outputs(path, draws.names, patterns or None)
    else:
        outputs, labels = split_labels(outputs, draws)
    index = row_index(outputs, len(draws))
    table = given_table(outputs, index, joint.names)
    rows = output_rows(draws, table.to_numpy(float), index, labels, unread=not isinstance(inputs, Draws | Joint))
    return table.iloc[rows[joint.data.sources]]


def require_few_inputs(given: Inputs) -> Inputs:
    if len(given.names) > MOST_INPUTS:
        raise InputError(
            f"There are {len(given.names):,} inputs, and the limit is {MOST_INPUTS}. "
            "Select the columns that the model reads."
        )
    return given


def split_off_outputs(draws: Draws, patterns: Patterns) -> tuple[Draws, pd.DataFrame]:
    """The inputs and the outputs, row for row."""
    outputs = match_names(draws.names, patterns)
    inputs = [name for name in draws.names if name not in outputs]
    if not inputs:
        raise InputError(f"The outputs take every column ({list_names(outputs)}), which leaves no inputs. Name fewer.")
    notes = (*draws.notes, f"Took {list_names(outputs)} as outputs, not inputs.")
    # The outputs were put in order with the inputs, so the rows' places in the files no longer matter.
    keyed = {name: own for v in draws.variables for name, own in zip(v.columns(), v.columns(keyed=True), strict=True)}
    table = draws.to_frame()[outputs].rename(columns=keyed)
    return replace(draws.select(inputs), notes=notes, source_rows=None, origin=None), table


def require_one(model: object, outputs: Any) -> None:
    if model is not None and outputs is not None:
        raise InputError("Give either a model, or its `outputs` at the draws, and not both.")


def names_columns(outputs: Any) -> bool:
    return isinstance(outputs, str) or (isinstance(outputs, list | tuple) and set(map(type, outputs)) == {str})


def split_named(inputs: Any, outputs: Any, select: Patterns | None = None) -> tuple[Any, Any]:
    """The inputs that `select` keeps and the outputs, which may have been names of columns or variables of `inputs`."""
    if select is not None and isinstance(inputs, Joint):
        raise InputError("`select` picks columns of draws, and `inputs` is a distribution. Leave it out.")
    if not names_columns(outputs) or names_a_file(outputs):
        return inputs if select is None else as_draws(inputs, select=select), outputs
    patterns = [outputs] if isinstance(outputs, str) else outputs
    chosen = ["*"] if select is None else [select] if isinstance(select, str) else list(select)
    if (elsewhere := from_other_groups(inputs, patterns)) is None:
        return split_off_outputs(as_draws(inputs, select=[*chosen, *patterns]), patterns)
    draws = as_draws(inputs, select=chosen)
    return draws.select([name for name in draws.names if parse(name)[0] not in elsewhere]), elsewhere


def for_inputs(model: Model, inputs: Any) -> Model:
    """A model of a Dataset, told the dimensions, coordinates and types that the draws had."""
    if model.takes != "dataset":
        return model
    given = as_inputs(inputs)
    draws = given if isinstance(given, Draws) else own_draws(given)
    if draws is None or draws.variables:
        return replace(model, variables=draws.variables if draws else ())
    whole = set(np.array(draws.names)[(draws.values % 1 == 0).all(axis=0)]) - set(draws.categories)
    found = (own._replace(integer=whole.issuperset(own.columns())) for own in variables_in(draws.names))
    return replace(model, variables=tuple(found))
