"""Ordinary differential equations as batched, compiled models. JAX is imported when the first one is made."""

from apportion.models.ode.model import Ode

ode = Ode

__all__ = ["Ode", "ode"]
