"""What draws pass through on their way to every convergence kernel, and results on their way back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdiag._core.blocks import map_variables
from jaxdiag._core.compiled import jit
from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import (
    extremes,
    is_traced,
    range_status,
    real_array,
    will_be_downcast,
    working_dtype,
)
from jaxdiag._core.precision import relative_step
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import UNDEFINED, Status, flag, nan_where

Chains = Float[Array, "chain draw"]
"""One variable's draws."""

SHORTEST_SPLIT = 4
"""Each half of a chain needs two draws for a variance."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Diagnostic:
    """An R-hat, an effective sample size or a Monte Carlo error. Each field is shaped ``(*event,)``."""

    value: Float[Array, "..."]
    status: Int[Array, "..."]
    """Bits of :class:`jaxdiag.Status`; 0 is clean."""


def as_chains(draws: Any, name: str = "draws") -> Any:
    """Check that an array is real and shaped (chain, draw, ...). Its values are left as they are."""
    draws = real_array(name, draws)
    if draws.ndim < 2 or 0 in draws.shape[:2]:
        raise InputError(
            f"{name} must be shaped (chain, draw, ...), with at least one of each, but the shape is "
            f"{draws.shape}. For a single chain, pass {name}[None]."
        )
    return draws


def check_length(chains: int, length: int, needed: int, what: str) -> None:
    if length < needed:
        have = f"{chains:,} chains have {length:,} each" if chains > 1 else f"the chain has {length:,}"
        swapped = " Or the chain and draw axes may be swapped." * (chains > length)
        raise InputError(
            f"Too few draws for {what}: {have}, and at least {needed:,} are needed. "
            f"Sample for longer.{swapped}"
        )


@kernel_settings()
def at_full_precision(kernel: Callable[..., Any], *arrays: Any) -> Any:
    """Call a kernel, in float64 if JAX would round NumPy draws on their way in.

    ``arrays`` are the draws, then any ``by`` and ``cuts``.
    Rounding makes ties, and centring first only moves them. The call runs at once, even under the caller's
    jit, whose own mode would apply when it compiled. With a traced argument that cannot be done.
    """
    if is_traced(arrays) or not any(map(will_be_downcast, arrays[:2])):
        return kernel(*arrays)
    with jax.core.eval_context(), jax.enable_x64(True):
        result = jax.device_get(kernel(*jax.device_put(arrays)))
    with np.errstate(over="ignore"):
        return jax.device_put(result)


def by_variable(values: Array) -> Array:
    """From (chain, draw, *event) to (variable, chain, draw)."""
    return jnp.moveaxis(values.reshape(*values.shape[:2], math.prod(values.shape[2:])), -1, 0)


def for_each_variable(function: Callable[..., Any], draws: Array, *rows: Array | None, width: int = 4) -> Any:
    """Map ``function(chains, *row)`` over the variables. Fields of the result start with the event shape."""
    results = map_variables(lambda row: function(*row), (by_variable(draws), *rows), width)
    return jax.tree.map(lambda field: field.reshape(draws.shape[2:] + field.shape[1:]), results)


def from_origin(x: Array, dtype: np.dtype) -> tuple[Chains, Float[Array, ""]]:
    """One variable as floats, less an origin, which is 0 unless a cast alone could tie large integers."""
    spare_bits = 8 * x.dtype.itemsize - jnp.finfo(dtype).nmant - 1
    if not jnp.issubdtype(x.dtype, jnp.integer) or spare_bits <= 0:
        return x.astype(dtype), jnp.zeros((), dtype)
    nearest = jnp.clip(jnp.zeros((), x.dtype), x.min(), x.max())
    origin = nearest - jax.lax.rem(nearest, jnp.array(2**spare_bits, x.dtype))  # exact as a float
    return (x - origin).astype(dtype), origin.astype(dtype)


def screen(x: Array) -> tuple[Chains, Float[Array, ""], Int[Array, ""]]:
    """One variable as floats less an origin, that origin, and its status.

    A harmless ramp stands in for a variable that cannot be used.
    """
    step = relative_step(x.dtype)
    x, origin = from_origin(x, working_dtype(x))
    status = range_status(*extremes(x), step)
    ramp = jnp.linspace(0, 1, x.size, dtype=x.dtype).reshape(x.shape)
    return jnp.where(status == 0, x, ramp), origin, status


def short_chains(x: Array) -> Int[Array, ""]:
    return flag(x.shape[0] > x.shape[1], Status.SHORT_CHAINS)


def with_undefined(status: Array, value: Array) -> Array:
    """The status, with a reason for any NaN that does not have one."""
    return status | flag(jnp.isnan(value) & (status & int(UNDEFINED) == 0), Status.NOTHING_TO_COMPARE)


def diagnose(function: Callable[..., Array], draws: Any, what: str, *options: float) -> Diagnostic:
    """Check draws, and apply ``function(chains, *options)`` to each variable that can be used."""
    draws = as_chains(draws)
    check_length(draws.shape[0], draws.shape[1], SHORTEST_SPLIT, what)
    return at_full_precision(partial(_diagnose, function=function, options=options), draws)


@partial(jit, static=("function", "options"))
def _diagnose(draws: Array, function: Callable[..., Array], options: tuple[float, ...]) -> Diagnostic:
    def one_variable(x: Array) -> Diagnostic:
        x, _, status = screen(x)
        value = function(x, *options)
        status = with_undefined(status | short_chains(x), value)
        return Diagnostic(nan_where(status, UNDEFINED, value), status)

    return for_each_variable(one_variable, draws)
