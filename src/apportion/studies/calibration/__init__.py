"""Bayesian calibration: from priors, a model and observations to draws that a study can take."""

from apportion.studies.calibration.function import calibrate
from apportion.studies.calibration.result import Calibration

__all__ = ["Calibration", "calibrate"]
