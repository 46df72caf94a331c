"""The public functions for indices that compare whole distributions."""

from apportion.studies.moment_independent.one_stage import delta, optimal_transport, pawn
from apportion.studies.moment_independent.two_stage import two_stage_delta

__all__ = ["delta", "optimal_transport", "pawn", "two_stage_delta"]
