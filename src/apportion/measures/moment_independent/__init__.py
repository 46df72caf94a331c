"""Indices that compare whole distributions, from given rows and their outputs."""

from apportion.measures.moment_independent.indices import delta_indices

__all__ = ["delta_indices"]
