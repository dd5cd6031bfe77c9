"""Split, rank and fold: the pieces that R-hat and the effective sample sizes are composed of."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdiag._core.fusion import anywhere, inlined
from jaxdiag._core.inputs import pooled
from jaxdiag._core.ordering import exact_order, places_like, put_along, sort, sort_key, take, value_of
from jaxdiag.convergence.gate import Chains

Halves = Float[Array, "... half chain draw"]
TAILS = (0.05, 0.95)


class Ranked(NamedTuple):
    """What R-hat and the effective sample sizes need of a variable's order."""

    scores: Float[Array, "2 variable half chain draw"]
    """The normal scores; and those of the distance from the median, which differ where scales do."""
    tails: Int[Array, "variable tail"]
    """The sort keys of the 5% and 95% points."""


def split(x: Chains) -> Halves:
    """Each chain's first and last half. An odd chain loses its middle draw, unless that is its only one."""
    half = x.shape[-1] // 2
    return jnp.stack([x[..., :half], x[..., -half:]], axis=-3) if half else x[..., None, :, :]


def rank(x: Chains) -> Ranked:
    """Both rankings go through one loop, so that they are compiled once."""
    halves = jax.lax.stop_gradient(split(x))

    def rank_and_fold(values: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        scores, keys = scores_and_keys(values)
        return _folded(values, keys), (scores, quantile_keys(keys, TAILS))

    scores, tails = jax.lax.scan(rank_and_fold, pooled(halves, 3), length=2)[1]
    kept_all = halves.size == x.size
    tails = tails[0] if kept_all else quantile_keys(sorted_keys(x), TAILS)
    return Ranked(scores.reshape(2, *halves.shape), tails)


@inlined()
def scores_and_keys(values: Float[Array, "... n"]) -> tuple[Float[Array, "... n"], Int[Array, "... n"]]:
    """The normal scores, and the sort keys in order."""
    order, keys = exact_order(sort_key(values))
    first, last = runs_of_ties(keys[..., 1:] != keys[..., :-1])
    return normal_scores(order, first + last, values.dtype), keys


@inlined()
def _folded(values: Float[Array, "variable n"], keys: Int[Array, "variable n"]) -> Float[Array, "variable n"]:
    """Values in the order of their distance from the median."""
    n = values.shape[-1]
    lower, upper = (value_of(keys[:, place, None]) for place in ((n - 1) // 2, n // 2))
    median = lower / 2 + upper / 2
    distances = abs(values - median)
    # The two middle distances differ by rounding alone, which one sort would not see. So the least becomes 0.
    is_least = sort_key(distances) == jnp.minimum(sort_key(median - lower), sort_key(upper - median))
    return jnp.where(is_least, 0.0, distances)


def sorted_keys(x: Chains) -> Int[Array, "variable n"]:
    return sort(sort_key(pooled(x)))


def quantile_keys(keys: Int[Array, "variable n"], probabilities: Sequence[float]) -> Int[Array, "variable p"]:
    """Of sorted keys, the one at or just below each quantile. No draw lies between it and the quantile."""
    return take(keys, np.array([math.floor((keys.shape[-1] - 1) * p) for p in probabilities], np.int32))


def indicators(x: Chains, limits: Int[Array, "variable p"]) -> Float[Array, "variable p half chain draw"]:
    """1 where a draw's key is at or below each limit."""
    return (sort_key(split(x))[:, None] <= limits[..., None, None, None]).astype(x.dtype)


def runs_of_ties(rises: Bool[Array, "... gap"]) -> tuple[Int[Array, "... n"], Int[Array, "... n"]]:
    """For each place in an order, the first and the last that tie with it. ``rises`` is False within ties."""
    n, rows = rises.shape[-1] + 1, [(0, 0, 0)] * (rises.ndim - 1)
    # The last of a run is the first of it from the other end.
    starts = jax.lax.pad(jnp.stack([rises, rises[..., ::-1]]), True, [(0, 0, 0), *rows, (1, 0, 0)])

    def look_further(state: tuple[Array, Array]) -> tuple[Array, Array]:
        first, reach = state
        padded = jax.lax.pad(first, np.int32(-1), [(0, 0, 0), *rows, (n, 0, 0)])
        return jnp.maximum(first, jax.lax.dynamic_slice_in_dim(padded, n - reach, n, axis=-1)), 2 * reach

    # Each step looks back twice as far for a start, so short runs take few. ``cummax`` takes as long for any.
    known = jnp.where(starts, places_like(starts), -1), jnp.int32(1)
    first, _ = jax.lax.while_loop(lambda state: anywhere(state[0] < 0), look_further, known)
    return first[0], n - 1 - first[1, ..., ::-1]


def normal_scores(
    order: Int[Array, "... n"], twice_the_rank: Int[Array, "... n"], dtype: np.dtype
) -> Float[Array, "... n"]:
    """Φ⁻¹((mid-rank − 3/8) / (n + 1/4)), in the original order. The mid-ranks that are given count from 0."""
    n = order.shape[-1]
    probabilities = (np.arange(n - 1) / 2 + 5 / 8) / (n + 1 / 4)  # of the lower half, as 1 − p would round
    lower = np.fromiter(map(NormalDist().inv_cdf, probabilities.tolist()), dtype)
    at_half_ranks = jnp.asarray(np.concatenate([lower, np.zeros(1, dtype), -lower[::-1]]))
    return put_along(take(at_half_ranks, twice_the_rank), order)
