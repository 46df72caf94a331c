"""The classical methods. All but `prcc` assume independent inputs."""

from apportion.studies.classical.chaos import pce
from apportion.studies.classical.crossing import independent_sobol, two_matrix
from apportion.studies.classical.fourier import efast
from apportion.studies.classical.partial import prcc
from apportion.studies.classical.screening import dgsm, morris

__all__ = ["dgsm", "efast", "independent_sobol", "morris", "pce", "prcc", "two_matrix"]
