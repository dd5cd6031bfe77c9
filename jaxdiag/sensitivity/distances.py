"""Four distances between two sets of weights on the same sorted draws."""

from statistics import NormalDist
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.sums import dot, running_sum, safe_sqrt
from jaxdiag.sensitivity.divergence import Divergence, jensen_shannon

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


def larger_side(
    ordered: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    shifts: Float[Array, "*term n"],
    divergence: Divergence,
) -> Float[Array, "*term"]:
    """The distance between ``weights``, equal if None, and ``weights + shifts`` on sorted draws.

    It is the larger of the distances over x and over −x. Each direction sums from its own end, since one
    less the other's sum would lose a far tail to rounding.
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
