"""A distance is taken in two directions, over x and over −x."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.sums import dot, running_sum, safe_sqrt
from jaxdiag.sensitivity.divergence import Divergence


def larger_side(
    ordered: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    shifts: Float[Array, "*term n"],
    divergence: Divergence,
) -> Float[Array, "*term"]:
    """The distance between ``weights``, equal if None, and ``weights + shifts`` on sorted draws.

    Each direction sums from its own end. One less the other's sum would lose a far tail to rounding.
    """
    squared, equal = [], jnp.arange(1, ordered.size + 1, dtype=ordered.dtype) / ordered.size
    for reverse in (False, True):
        gaps = jnp.pad(jnp.diff(ordered), (1, 0) if reverse else (0, 1))
        p = equal[:: -1 if reverse else 1] if weights is None else running_sum(weights, reverse=reverse)
        shift = running_sum(shifts, reverse=reverse)
        empty = 2 * p + shift <= 0
        pointwise = divergence(jnp.where(empty, 1.0, p), jnp.where(empty, 0.0, shift))
        squared.append(dot(pointwise, gaps) / dot(2 * p + shift, gaps))
    return safe_sqrt(jnp.maximum(*squared))
