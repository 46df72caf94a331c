"""What the dependence among the inputs does to an output's spread."""

from apportion.studies.dependence.comparison import compare
from apportion.studies.dependence.comparison_result import Comparison
from apportion.studies.dependence.linear import linearised
from apportion.studies.dependence.linear_result import Linearised

__all__ = ["Comparison", "Linearised", "compare", "linearised"]
