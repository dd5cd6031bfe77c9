"""Compile our kernels, and keep only those that were used last.

A compiled kernel holds hundreds of memory maps, and XLA crashes at Linux's limit of 65,530. JAX can free a
jitted function only as a whole, so each shape of a kernel gets a jitted function of its own. Once that is
dropped, JAX frees what it compiled, and nothing of the user's.
"""

import inspect
import itertools
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any

import jax
from jax._src.interpreters import partial_eval

from jaxdiag._core.settings import kernel_settings

Function = Callable[..., Any]

MOST_KERNELS = 48
"""A check compiles three for each shape of fit."""

_lock = threading.Lock()  # so that threads which meet a new shape together compile it once
_made = itertools.count(1)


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
    if next(_made) % MOST_KERNELS == 0:
        _forget_traces_of_jax_numpy()

    @wraps(function)
    def separate(*args: Any, **kwargs: Any) -> Any:  # JAX's caches last as long as the function it is given
        return function(*args, **kwargs)

    return kernel_settings()(jax.jit(separate, static_argnames=static))  # noqa: TID251


@lru_cache(maxsize=MOST_KERNELS)
def _kept(function: Function, static: tuple[str, ...], variant: Hashable) -> Function:
    return temporary_jit(function, static=static)


def _shape_and_type(leaf: Any) -> tuple[Any, Any]:
    return getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))


def _forget_traces_of_jax_numpy() -> None:
    """JAX keeps a trace of each ``jax.numpy`` function for every shape that it meets, 2 MiB for each check.

    A jitted function holds the traces that it used, so none of the user's is traced or compiled again.
    """
    traces: Any = getattr(partial_eval, "trace_to_jaxpr", None)
    if not hasattr(traces, "evict_weakref"):  # it is private, so a later JAX may not have it
        return
    for function in {reference() for reference, *_ in traces.cache_keys()}:
        if str(getattr(function, "__module__", "")).startswith("jax._src.numpy."):
            traces.evict_weakref(function)
