"""Compile our kernels, and keep only those that were used last.

A compiled kernel holds hundreds of memory maps, and XLA crashes at Linux's limit of 65,530. JAX can free a
jitted function only as a whole, so each shape of a kernel gets a jitted function of its own. Once that is
dropped, JAX frees what it compiled, and nothing of the user's.
"""

import inspect
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any

import jax

from jaxdiag._core.settings import kernel_settings

Function = Callable[..., Any]

MOST_KERNELS = 48
"""A check compiles three for each shape of fit."""

_lock = threading.Lock()  # so that threads which meet a new shape together compile it once


def jit(function: Function, *, static: tuple[str, ...] = ()) -> Function:
    """``jax.jit`` for our kernels, under their own settings. ``static`` names the static arguments."""
    parameters = list(inspect.signature(function).parameters)

    @wraps(function)
    def kernel(*args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(parameters, args, strict=False)) | kwargs
        options = tuple(arguments.pop(name, None) for name in static)
        leaves, structure = jax.tree.flatten(arguments)
        variant = options, structure, tuple(map(_shape_and_type, leaves))
        with _lock:
            compiled = _kept(function, static, variant)
        return compiled(*args, **kwargs)

    return kernel


def temporary_jit(function: Function, *, static: tuple[str, ...] = ()) -> Function:
    """The same for a closure that serves one call. What it compiles is freed along with the result."""

    @wraps(function)
    def separate(*args: Any, **kwargs: Any) -> Any:  # JAX's caches last as long as the function it is given
        return function(*args, **kwargs)

    return kernel_settings()(jax.jit(separate, static_argnames=static))  # noqa: TID251


@lru_cache(maxsize=MOST_KERNELS)
def _kept(function: Function, static: tuple[str, ...], variant: Hashable) -> Function:
    return temporary_jit(function, static=static)


def _shape_and_type(leaf: Any) -> tuple[Any, Any]:
    return getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))
