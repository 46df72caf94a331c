"""Joint distributions of the inputs, stated or learned from draws."""

from apportion.joints.fitted import Fitted, fit
from apportion.joints.gaussian import Gaussian
from apportion.joints.joint import Joint

__all__ = ["Fitted", "Gaussian", "Joint", "fit"]
