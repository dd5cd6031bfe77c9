"""Can I trust this inference? Diagnostics for Bayesian fits, on JAX."""

import lazy_loader

__version__ = "0.1.0"

# The public names are in __init__.pyi. They load on first use, so `jaxdiag --help` imports no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
