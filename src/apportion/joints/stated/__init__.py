"""Distributions that the user states, and tools for their correlations."""

from apportion.joints.stated.blocks import Blocks
from apportion.joints.stated.completion import complete_correlation
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.driven import Driven
from apportion.joints.stated.families import Categorical, Empirical, lognormal, loguniform, pert, truncated
from apportion.joints.stated.log_normal import LogNormal
from apportion.joints.stated.repair import nearest_correlation
from apportion.joints.stated.vine import Vine

__all__ = [
    "Blocks",
    "Categorical",
    "Copula",
    "Driven",
    "Empirical",
    "LogNormal",
    "Vine",
    "complete_correlation",
    "lognormal",
    "loguniform",
    "nearest_correlation",
    "pert",
    "truncated",
]
