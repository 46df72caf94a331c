"""Global sensitivity analysis for inputs that depend on each other."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so that `apportion --help` imports no scientific library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
