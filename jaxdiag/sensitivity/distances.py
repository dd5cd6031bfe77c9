"""Four distances between two sets of weights on the same sorted draws."""

from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.fusion import inlined, stored, total
from jaxdiag._core.ordering import take
from jaxdiag._core.sums import running_sum, safe_sqrt
from jaxdiag.sensitivity.divergence import Divergence, jensen_shannon

# The middle edge is a shade under a half, so that rounding does not decide which bin the median is in.
_BIN_EDGES = [NormalDist().cdf(quarter / 4) - 1e-7 * (quarter == 0) for quarter in range(-12, 13)]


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


class Cumulative(NamedTuple):
    """Weights summed along sorted draws: the plain ones, and the shift from them to each other set."""

    plain: Float[Array, "#variable 1 n"]
    shift: Float[Array, "variable set n"]


@inlined()
def cumulative(
    weights: Float[Array, "variable n"] | None, shifts: Float[Array, "variable set n"]
) -> tuple[Cumulative, Cumulative]:
    """From below and from above, since one less the other would lose a far tail. None means equal weights."""
    size = shifts.shape[-1]
    equal = (jax.lax.iota(shifts.dtype, size) + 1)[None, None] / size

    def side(reverse: bool) -> Cumulative:
        shift = stored(running_sum(shifts, reverse=reverse))  # or each distance would add it up again
        if weights is None:
            return Cumulative(equal[..., ::-1] if reverse else equal, shift)
        return Cumulative(running_sum(weights, reverse=reverse)[:, None], shift)

    return side(False), side(True)


def distances(ordered: Float[Array, "variable n"], below: Cumulative, above: Cumulative) -> Distances:
    """Each is shaped (variable, set)."""
    gaps = _gaps(ordered, before=False)
    # Among tied draws, the sums are only part of the way.
    apart = stored(jnp.where(gaps > 0, abs(below.shift), 0.0))
    plain = jnp.broadcast_to(below.plain[:, 0], ordered.shape)
    return Distances(
        larger_side(ordered, below, above, jensen_shannon),
        jax.vmap(_hellinger)(ordered, plain, below.shift),
        apart.max(axis=-1),
        (apart * gaps).sum(axis=-1),
    )


def _hellinger(ordered: Array, below: Array, moved: Float[Array, "set n"]) -> Float[Array, " set"]:
    edges = ordered[jnp.searchsorted(below, jnp.array(_BIN_EDGES, below.dtype))]
    # Ties share a bin.
    ends = jnp.append(jnp.searchsorted(ordered, edges, side="right") - 1, ordered.size - 1)
    p, shift = (jnp.diff(take(sums, ends), prepend=0.0) for sums in (below, moved))
    return safe_sqrt(((safe_sqrt(p + shift) - safe_sqrt(p)) ** 2).sum(axis=-1) / 2)


@inlined()
def larger_side(
    ordered: Float[Array, "variable n"], below: Cumulative, above: Cumulative, divergence: Divergence
) -> Float[Array, "variable set"]:
    """The larger of the distances over x and over −x."""
    squared = []
    for (p, shift), before in ((below, False), (above, True)):
        gaps, both = _gaps(ordered, before=before), 2 * p + shift
        pointwise = divergence(jnp.where(both <= 0, 1.0, p), jnp.where(both <= 0, 0.0, shift))
        squared.append(total(pointwise * gaps) / total(both * gaps))
    return safe_sqrt(jnp.maximum(*squared))


def _gaps(ordered: Float[Array, "variable n"], *, before: bool) -> Float[Array, "variable 1 n"]:
    """The gap before each draw, or after it."""
    return stored(jnp.pad(jnp.diff(ordered), [(0, 0), (1, 0) if before else (0, 1)]))[:, None]
