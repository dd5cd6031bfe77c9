"""Can I trust this inference? Diagnostics for Bayesian fits, on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxdiag._core.errors import InputError

if TYPE_CHECKING:
    from jaxdiag import (
        agreement,
        chronology,
        convergence,
        data,
        io,
        misfit,
        parallel,
        petrology,
        plot,
        report,
        sensitivity,
    )
    from jaxdiag._core.status import Status
    from jaxdiag.report import check, psens

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Status",
    "agreement",
    "check",
    "chronology",
    "convergence",
    "data",
    "io",
    "misfit",
    "parallel",
    "petrology",
    "plot",
    "psens",
    "report",
    "sensitivity",
]

_HOME = {"Status": "jaxdiag._core.status", "check": "jaxdiag.report", "psens": "jaxdiag.report"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `jaxdiag --help` does not wait for JAX.
    if name in _HOME:
        return getattr(import_module(_HOME[name]), name)
    if name in __all__:
        return import_module(f"jaxdiag.{name}")
    raise AttributeError(f"module 'jaxdiag' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
