"""Joint distributions of the inputs, stated or learned from draws."""

import lazy_loader

# The names load on first use, so that the command line can list the samplers without importing NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
