"""Telling uncertainty about a population from variability between its individuals."""

from apportion.studies.nested.function import nested
from apportion.studies.nested.population_statistics import population_model
from apportion.studies.nested.result import NestedResult

__all__ = ["NestedResult", "nested", "population_model"]
