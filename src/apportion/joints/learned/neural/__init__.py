"""Neural samplers. JAX is imported only when one is trained or drawn from."""

from apportion.joints.learned.neural.strategies import Autoregressive, Diffusion, DivergedError, Strategy, Trained

__all__ = ["Autoregressive", "Diffusion", "DivergedError", "Strategy", "Trained"]
