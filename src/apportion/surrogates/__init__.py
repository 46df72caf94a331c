"""Cheap stand-ins for the user's model. True runs correct them, so a poor one costs precision and adds no bias."""

from apportion.surrogates.surrogate import Surrogate, fit_surrogate, generative_surrogate

__all__ = ["Surrogate", "fit_surrogate", "generative_surrogate"]
