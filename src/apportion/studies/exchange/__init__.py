"""Studies whose model runs elsewhere: `design` writes the runs to make, and `collect` takes their results."""

from apportion.studies.exchange.functions import collect, design
from apportion.studies.exchange.standing import Standing

__all__ = ["Standing", "collect", "design"]
