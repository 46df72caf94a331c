"""The marginals of inputs that are independent, and the refusal of any that are not."""

from typing import Any

import numpy as np

from apportion.arrays import Floats
from apportion.draws import list_names
from apportion.errors import InputError
from apportion.joints import Fitted, Gaussian, Joint
from apportion.joints.stated import Blocks, Empirical
from apportion.joints.stated.adapters import fixed
from apportion.joints.stated.marginals import Marginal, Normal
from apportion.joints.stated.simulated import OfMarginals
from apportion.studies.problem import MOST_INPUTS

_SAMPLED_ROWS = 200_000


def independent_joint(inputs: Any, method: str) -> Joint:
    """Draws count only once they are declared independent: their marginals are then taken as exact."""
    other_ways = "Use `shapley` or `sobol`, which allow for dependence, or"
    if not isinstance(inputs, Joint):
        raise InputError(
            f"`{method}` needs a distribution of independent inputs, such as `Copula({{...}})`, and was given a "
            f"{type(inputs).__name__}. {other_ways} pass `fit(draws).independent()` to ignore it."
        )
    if len(inputs.names) > MOST_INPUTS:
        raise InputError(f"There are {len(inputs.names):,} inputs, and the limit is {MOST_INPUTS}. Fix some of them.")
    if inputs.dependent:
        raise InputError(
            f"{list_names(inputs.dependent)} are dependent, and `{method}` needs independent inputs. {other_ways} pass "
            "`joint.independent()` to ignore it."
        )
    return inputs


def marginals_of(joint: Joint) -> list[Marginal]:
    if isinstance(joint, OfMarginals):
        return list(joint.marginals.values())
    if isinstance(joint, Blocks):
        return [marginal for block in joint.blocks for marginal in marginals_of(block)]
    if isinstance(joint, Gaussian):
        spreads = np.sqrt(np.diag(joint.cov))
        return [Normal(mean, sd, "normal") if sd else fixed(mean) for mean, sd in zip(joint.mean, spreads, strict=True)]
    rows: Floats
    if isinstance(joint, Fitted):
        rows, weights = joint.evidence.rows, joint.evidence.weights
    else:
        noise = np.random.default_rng(0).standard_normal((_SAMPLED_ROWS, joint.sampler.noise_size))
        rows, weights = joint.sampler.generate(noise), None
    stepped = {*joint.discrete, *joint.categories}
    columns = zip(joint.names, rows.T, strict=True)
    return [Empirical(column, weights=weights, interpolate=name not in stepped) for name, column in columns]
