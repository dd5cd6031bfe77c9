"""Checks on a kernel's arguments, and their conversion to one float type."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdiag._core.errors import InputError
from jaxdiag._core.fusion import inlined
from jaxdiag._core.precision import is_constant, relative_step, to_unit_range, typical_value
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import Status, flag


def real_array(name: str, values: Any) -> Any:
    """A JAX array as it is, and anything else as a NumPy array in its own precision."""
    array = values if isinstance(values, jax.Array) else np.asarray(values)
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool)):
        raise InputError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    return array


def as_draws(draws: Any) -> Any:
    """Check draws, and make a wide NumPy array safe for the downcast that JAX will give it."""
    draws = check_draws(draws)
    return to_unit_range(draws, relative_step(draws.dtype)) if will_be_downcast(draws) else draws


def check_draws(draws: Any) -> Any:
    draws = real_array("draws", draws)
    if draws.ndim < 2 or math.prod(draws.shape[:2]) < 2:
        raise InputError(
            f"draws must be shaped (chain, draw, ...) with at least two draws, but the shape is "
            f"{draws.shape}. For a single chain, pass draws[None]."
        )
    return draws


def check_tree_of_draws(draws: Any) -> Any:
    """A pytree whose leaves all start with the same (chain, draw) shape."""
    draws = jax.tree.map(check_draws, draws)
    shapes = {leaf.shape[:2] for leaf in jax.tree.leaves(draws)}
    if len(shapes) != 1:
        raise InputError(
            f"Every array of draws must start with the same (chain, draw) shape, but they start with "
            f"{sorted(shapes)}. For a single chain, pass jax.tree.map(lambda x: x[None], draws)."
        )
    return draws


def as_log_values(name: str, values: Any, draws: Any, *, scalar: bool = False) -> Any:
    """Check log densities or log weights, which matter only up to a constant, against the draws."""
    values = real_array(name, values)
    if (values.shape if scalar else values.shape[:2]) != draws.shape[:2]:
        raise InputError(
            f"{name} must {'have' if scalar else 'start with'} the draws' (chain, draw) shape "
            f"{draws.shape[:2]}, but its shape is {values.shape}. Give one value for each draw."
        )
    if not will_be_downcast(values):
        return values
    # Of log weights only those near the largest count, so that is where precision is needed.
    return values - (np.nan_to_num(values.max(), posinf=0, neginf=0) if scalar else typical_value(values))


def as_terms_and_weights(log_density: Any, log_weights: Any, draws: Any) -> tuple[Any, Any]:
    log_density = as_log_values("log_density", fill_ignored(log_density, log_weights), draws)
    if log_weights is not None:
        log_weights = as_log_values("log_weights", log_weights, draws, scalar=True)
    return log_density, log_weights


def fill_ignored(values: Any, log_weights: Any) -> Any:
    """Give draws of no weight the value of a kept one, so that padding cannot spoil centring on the host."""
    if log_weights is None or isinstance(log_weights, jax.core.Tracer) or not will_be_downcast(values):
        return values
    kept = np.asarray(log_weights) != -np.inf
    if kept.shape != values.shape[:2] or kept.all() or not kept.any():
        return values
    filled = values.copy()
    filled[~kept] = values[np.unravel_index(kept.argmax(), kept.shape)]
    return filled


def will_be_downcast(values: Any) -> bool:
    """Whether these are 64-bit NumPy values, and JAX's x64 mode is off."""
    return isinstance(values, np.ndarray) and jax.dtypes.canonicalize_dtype(values.dtype) != values.dtype


def check_survives_downcast(draws: Any) -> Any:
    """For draws that a user's own function sees, and that therefore cannot be centred first."""
    if will_be_downcast(draws):
        with np.errstate(all="ignore"):
            sd, size = draws.std(axis=(0, 1)), abs(draws.mean(axis=(0, 1)))
        step = relative_step(jax.dtypes.canonicalize_dtype(draws.dtype))
        if ((step * size > sd / 100) & (sd > 8 * relative_step(draws.dtype) * size)).any():
            raise InputError(
                "These draws vary too little beside their size for float32, which JAX would round them to. "
                "Subtract an offset, or call this under jax.enable_x64(True)."
            )
    return draws


def working_dtype(*arrays: Array | None) -> np.dtype:
    """The widest float type among the arrays, and at least float32; JAX's default if none is a float."""
    sizes = [a.dtype.itemsize for a in arrays if a is not None and jnp.issubdtype(a.dtype, jnp.floating)]
    return np.dtype(f"f{max(4, *sizes)}") if sizes else jnp.result_type(float)


@kernel_settings()
def common_floats(**named: Any) -> list[Any]:
    """Arrays that broadcast together, in one float type. Plain Python numbers do not widen it."""
    arrays = [real_array(name, values) for name, values in named.items()]
    check_broadcast(**{name: array.shape for name, array in zip(named, arrays, strict=True)})
    typed = [a for a, given in zip(arrays, named.values(), strict=True) if not isinstance(given, int | float)]
    dtype = jax.dtypes.canonicalize_dtype(working_dtype(*typed))
    return [array.astype(dtype) for array in arrays]


def check_broadcast(**shapes: tuple[int, ...]) -> None:
    try:
        np.broadcast_shapes(*shapes.values())
    except ValueError:
        given = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise InputError(f"These shapes must broadcast together, but do not: {given}.") from None


def included_members(questioned: Any, shape: tuple[int, ...]) -> Any:
    """Which members count, from a mask of those that are questioned."""
    if questioned is None:
        return np.ones(shape, bool)
    mask = real_array("questioned", questioned)
    if mask.dtype != bool or mask.shape != shape[len(shape) - mask.ndim :]:
        raise InputError(
            f"questioned must hold one boolean for each member, shaped {shape}, "
            f"but it is {mask.dtype} shaped {mask.shape}."
        )
    return (np if isinstance(mask, np.ndarray) else jnp).broadcast_to(~mask, shape)


def is_traced(*values: Any) -> bool:
    """Whether any array is being transformed, so that its values cannot choose a shape."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def as_rows(values: Array) -> Array:
    """From (chain, draw, *rest) to one row of pooled draws for each element of the rest."""
    return values.reshape(math.prod(values.shape[:2]), math.prod(values.shape[2:])).T


def pooled(values: Array, axes: int = 2) -> Array:
    """The last axes as one, such as each variable's chains end to end."""
    return values.reshape(*values.shape[:-axes], math.prod(values.shape[-axes:]))


@inlined()
def clean_variable(
    x: Array, dtype: np.dtype, kept: Bool[Array, " n"] | None = None
) -> tuple[Float[Array, "... n"], Int[Array, "..."]]:
    """Each variable's draws, centred and scaled to a range near 1, and its status.

    An unusable variable is replaced by a harmless ramp, so that it cannot put NaN into a shared gradient.
    Draws that are not ``kept`` take the value of one that is.
    """
    step = relative_step(x.dtype)
    if kept is not None:
        x = jnp.where(kept, x, x[..., jnp.argmax(kept), None])
    if jnp.issubdtype(x.dtype, jnp.integer):
        unsigned = np.dtype(f"u{x.dtype.itemsize}")  # exact, where a cast would round large counts
        x = x.astype(unsigned) - x.min(axis=-1, keepdims=True).astype(unsigned)
    x = x.astype(dtype)

    low, high = (end[..., None] for end in extremes(x))
    status = range_status(low, high, step)
    usable = status == 0
    centre = jnp.where(usable, nearest_to_zero(low, high), 0.0)
    clean = jnp.where(usable, (x - centre) / jnp.where(usable, high - low, 1.0), ramp(x.shape[-1], dtype))
    return clean, status[..., 0]


def ramp(size: int, dtype: np.dtype) -> Float[Array, " n"]:
    """From 0 to 1."""
    return jax.lax.iota(dtype, size) / max(1, size - 1)


def nearest_to_zero(low: Array, high: Array) -> Array:
    """An origin within a range that moves no draw further from zero."""
    return jnp.minimum(jnp.maximum(low, 0.0), high)


def extremes(x: Float[Array, "... n"]) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The least and the greatest value along the last axis, with NaN counted as −inf.

    They carry no gradient, since the diagnostics do not depend on where draws are centred or how scaled.
    """
    x = jax.lax.stop_gradient(x)
    return jnp.where(jnp.isnan(x), -jnp.inf, x).min(axis=-1), x.max(axis=-1)


def range_status(low: Array, high: Array, step: float) -> Int[Array, "..."]:
    """Whether draws with these extremes, stored in relative steps of ``step``, can be used."""
    finite = jnp.isfinite(high - low)
    constant = finite & is_constant(low, high, step)
    return flag(~finite, Status.NON_FINITE_DRAWS) | flag(constant, Status.CONSTANT)


def clean_log_weights(log_weights: Float[Array, " n"]) -> tuple[Float[Array, " n"], Int[Array, ""]]:
    """Log weights whose largest is 0, and their status. Unusable ones are replaced by equal weights."""
    usable = (log_weights < jnp.inf).all() & (log_weights > -jnp.inf).any()
    clean = jnp.where(usable, log_weights, 0.0)
    return clean - clean.max(), flag(~usable, Status.BAD_WEIGHTS)
