"""Four distances between two sets of weights on the same sorted draws."""

from statistics import NormalDist
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.sums import dot, running_sum, safe_sqrt
from jaxdiag.sensitivity.divergence import jensen_shannon
from jaxdiag.sensitivity.sides import larger_side

_BIN_EDGES = [NormalDist().cdf(quarter / 4) for quarter in range(-12, 13)]


class Distances(NamedTuple):
    """How far a reweighted posterior is from the plain one."""

    jensen_shannon: Array
    """The cumulative Jensen–Shannon distance, whose slope is the sensitivity."""
    hellinger: Array
    """Between 0 and 1, over 26 bins that are even in the first posterior's normal scores."""
    kolmogorov_smirnov: Array
    """The largest gap between the cumulative distributions."""
    wasserstein: Array
    """The area between them, in the variable's units."""


def distances(
    ordered: Float[Array, " n"], weights: Float[Array, " n"], shifts: Float[Array, " n"]
) -> Distances:
    """Between ``weights`` and ``weights + shifts``."""
    gaps = jnp.diff(ordered)
    below, moved = running_sum(weights), running_sum(shifts)
    apart = abs(moved[:-1])
    return Distances(
        larger_side(ordered, weights, shifts, jensen_shannon),
        _hellinger(ordered, below, moved),
        jnp.where(gaps > 0, apart, 0.0).max(),  # among tied draws, the sums are only part of the way
        dot(apart, gaps),
    )


def _hellinger(ordered: Array, below: Array, moved: Array) -> Array:
    edges = ordered[jnp.searchsorted(below, jnp.array(_BIN_EDGES, below.dtype))]
    # Ties share a bin.
    ends = jnp.append(jnp.searchsorted(ordered, edges, side="right") - 1, ordered.size - 1)
    p, shift = (jnp.diff(jnp.pad(sums[ends], (1, 0))) for sums in (below, moved))
    return safe_sqrt(((safe_sqrt(p + shift) - safe_sqrt(p)) ** 2).sum() / 2)
