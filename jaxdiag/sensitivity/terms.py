"""A term of the log density, made ready to be raised to a power."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdiag._core.precision import has_lost_precision, relative_step
from jaxdiag._core.status import Status, flag
from jaxdiag._core.sums import dot


def centre_term(term: Array, weights: Float[Array, " n"]) -> tuple[Float[Array, " n"], Int[Array, ""]]:
    """A log density less its weighted mean, and its status. An unusable one is replaced by a flat one."""
    step = relative_step(term.dtype)
    term = term.astype(weights.dtype)
    anchor = term[jnp.argmax(weights)]
    # Subtracting a draw first leaves a flat term exactly 0, and a large offset out of every sum.
    moved = jnp.where(weights > 0, term - anchor, 0.0)
    finite = jnp.isfinite(moved).all()
    moved = jnp.where(finite, moved, 0.0)
    mean = dot(moved, weights)
    centred = moved - mean
    coarse = finite & has_lost_precision(step * abs(anchor + mean), jnp.sqrt(dot(centred**2, weights)))
    return centred, flag(~finite, Status.NON_FINITE_DENSITY) | flag(coarse, Status.LOST_PRECISION)
