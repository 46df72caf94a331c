"""What the statement of a distribution says about it, with no sampling."""

import numpy as np
from scipy.special import stdtr

from apportion.arrays import Floats
from apportion.joints.joint import Joint
from apportion.joints.stated.blocks import Blocks
from apportion.joints.stated.constrained import Constrained
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.gaussian import Gaussian
from apportion.joints.stated.marginals import Marginal
from apportion.joints.stated.simulated import OfMarginals


def known_marginals(joint: Joint, *, before_constraints: bool = False) -> dict[str, Marginal]:
    """The marginals of the inputs for which they are stated."""
    if isinstance(joint, Gaussian):
        joint = joint.as_copula()
    if isinstance(joint, Constrained) and before_constraints:
        return known_marginals(joint.base, before_constraints=True)
    if isinstance(joint, Blocks):
        each = (known_marginals(block, before_constraints=before_constraints) for block in joint.blocks)
        return {name: marginal for own in each for name, marginal in own.items()}
    return dict(joint.marginals) if isinstance(joint, OfMarginals) else {}


def known_dependence(joint: Joint, measure: str) -> Floats:
    """The matrix of a scale of correlation, or of "tail_limit". NaN marks what only a sample can tell."""
    if isinstance(joint, Gaussian):
        joint = joint.as_copula()
    if isinstance(joint, Copula):
        return _tail_limits(joint) if measure == "tail_limit" else joint.induced(measure).to_numpy(copy=True)
    values, start = np.eye(len(joint.names)), 0
    if isinstance(joint, Blocks):
        for block in joint.blocks:
            own = slice(start, start := start + len(block.names))
            values[own, own] = known_dependence(block, measure)
        return values
    linked = np.isin(joint.names, joint.dependent if isinstance(joint, OfMarginals) else joint.names)
    return np.where(np.outer(linked, linked), np.nan, values)


def _tail_limits(copula: Copula) -> Floats:
    strength = np.abs(copula.latent.to_numpy())
    if copula.df is None:
        return (strength == 1).astype(float)
    return 2 * stdtr(copula.df + 1, -np.sqrt((copula.df + 1) * (1 - strength) / (1 + strength)))
