"""The mean, sd and quantiles of a block of variables, as functions of their draws' weights."""

import numbers
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdiag._core.errors import InputError
from jaxdiag._core.fusion import inlined, stored
from jaxdiag._core.inputs import check_draws, extremes, nearest_to_zero, ramp, range_status, will_be_downcast
from jaxdiag._core.precision import is_constant, relative_step, typical_value
from jaxdiag._core.sums import safe_sqrt

PROBABILITIES = (0.05, 0.5, 0.95)


def as_probabilities(probabilities: Sequence[float]) -> tuple[float, ...]:
    given = probabilities if isinstance(probabilities, Sequence | np.ndarray) else [probabilities]
    if not all(isinstance(p, numbers.Real) and 0 < float(p) < 1 for p in given):
        raise InputError(f"probabilities must lie between 0 and 1, and be static under jit: {probabilities}.")
    return tuple(map(float, given))


def about_origin(draws: Any) -> tuple[Any, Any]:
    """Draws in their own units, and the offset taken from them so that JAX's downcast costs nothing."""
    draws = check_draws(draws)
    if not will_be_downcast(draws):
        return draws, np.zeros(draws.shape[2:], np.float32)
    step, wide = relative_step(draws.dtype), draws.astype(np.float64)
    origin = typical_value(wide)
    with np.errstate(all="ignore"):
        low, high = wide.min(axis=(0, 1)), wide.max(axis=(0, 1))
        constant = np.isfinite(high - low) & is_constant(low, high, step)
    return np.where(constant, 0.0, wide - origin), origin


class Rescaled(NamedTuple):
    """Variables as ``origin + unit × values``, with values near 1 in size. If unusable, they are a ramp."""

    values: Float[Array, "variable n"]
    origin: Float[Array, " variable"]
    unit: Float[Array, " variable"]
    status: Int[Array, " variable"]


@inlined()
def rescaled(x: Float[Array, "variable n"], weights: Float[Array, " n"]) -> Rescaled:
    step = relative_step(x.dtype)
    x = jnp.where(weights > 0, x, x[:, jnp.argmax(weights), None]).astype(weights.dtype)
    low, high = extremes(x)
    status = range_status(low, high, step)
    usable = status == 0
    origin = jnp.where(jnp.isfinite(high - low), nearest_to_zero(low, high), jnp.nan)
    unit = jnp.where(usable, high - low, 1.0)
    moved = x - jnp.where(usable, origin, 0.0)[:, None]
    values = jnp.where(usable[:, None], moved / unit[:, None], ramp(x.shape[-1], x.dtype))
    return Rescaled(stored(values), origin, unit, status)


def mean_and_sd(moments: Float[Array, "3 ..."]) -> Float[Array, "2 ..."]:
    """From the sums of the weights, and of them times x and x². Centre x, or the sd loses its digits."""
    mean = moments[1] / moments[0]
    return jnp.stack([mean, safe_sqrt(moments[2] / moments[0] - mean**2)])


def quantiles(
    ordered: Float[Array, "variable n"],
    middles: Float[Array, "variable ... n"],
    probabilities: tuple[float, ...],
) -> Float[Array, "variable ... p"]:
    """Interpolated between sorted draws, each at the cumulative weight that lies in the middle of its own."""
    interpolate = partial(jnp.interp, jnp.array(probabilities, ordered.dtype))
    return jax.vmap(jnp.vectorize(interpolate, signature="(n),(n)->(p)"))(middles, ordered)
