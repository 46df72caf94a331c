"""Joint distributions of the inputs, stated or learned from draws."""

from apportion.joints.joint import Joint
from apportion.joints.learned.fitted import Fitted, fit
from apportion.joints.stated.gaussian import Gaussian

__all__ = ["Fitted", "Gaussian", "Joint", "fit"]
