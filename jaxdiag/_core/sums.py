"""Running sums and sums over batches of draws."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_RUN = 16
_LONGEST_PRODUCT = 2**14
BATCHES = 40
_SHORTEST_BATCH = 10


def dot(a: Array, b: Array) -> Array:
    """A matrix product at full precision, which is not the default on a GPU."""
    return jnp.matmul(a, b, precision="highest")


def weighted_sums(
    values: Float[Array, "row n"], weights: Float[Array, "*row sum n"]
) -> Float[Array, "row sum"]:
    """A product is quicker, but adds in one run, which loses a long chain's small terms in float32."""
    if weights.ndim == 2 and values.shape[-1] <= _LONGEST_PRODUCT:
        return dot(values, weights.T)
    return (values[:, None] * weights).sum(axis=-1)


def running_sum(values: Float[Array, "*rows n"], *, reverse: bool = False) -> Float[Array, "*rows n"]:
    """``cumsum`` along the last axis."""
    return sums_before(values, reverse=reverse) + values


def sums_before(values: Float[Array, "*rows n"], *, reverse: bool = False) -> Float[Array, "*rows n"]:
    """For each value, the sum of those before it. XLA is quickest by triangular products of short runs."""
    *rows, n = values.shape
    if n <= 2 * _RUN:
        after = jnp.asarray(np.tri(n, k=-1, dtype=values.dtype))
        return dot(values, after if reverse else after.T)
    runs = jnp.pad(values, [(0, 0)] * len(rows) + [(0, -n % _RUN)]).reshape(*rows, -(-n // _RUN), _RUN)
    sums = sums_before(runs, reverse=reverse) + sums_before(runs.sum(axis=-1), reverse=reverse)[..., None]
    return jax.lax.collapse(sums, -2)[..., :n]


def variance(values: Float[Array, "... n"], ddof: int = 1) -> Float[Array, "..."]:
    """Along the last axis, and exactly 0 for equal values. It traces in a fraction of ``jnp.var``'s time."""
    return jnp.square(about_mean(values)).sum(axis=-1) / (values.shape[-1] - ddof)


def about_mean(values: Float[Array, "... n"]) -> Float[Array, "... n"]:
    """Less their mean along the last axis. Subtracting the first leaves equal values exactly 0."""
    moved = values - values[..., :1]
    return moved - moved.sum(axis=-1, keepdims=True) / values.shape[-1]


def batch_length(chains: int, length: int) -> int:
    return min(length, max(_SHORTEST_BATCH, math.ceil(length / math.ceil(BATCHES / chains))))


def in_batches(values: Float[Array, "*rows n"], chains: int) -> Float[Array, "*rows batch draw"]:
    """Cut pooled draws into about 40 batches that do not cross chains, padding each chain with zeros."""
    *rows, n = values.shape
    length = n // chains
    size = batch_length(chains, length)
    per_chain = math.ceil(length / size)
    padding = [(0, 0)] * (len(rows) + 1) + [(0, per_chain * size - length)]
    return jnp.pad(values.reshape(*rows, chains, length), padding).reshape(*rows, chains * per_chain, size)


def safe_sqrt(x: Array) -> Array:
    """A square root whose gradient at 0 is 0, so that a flat prior does not spoil a shared gradient."""
    return jnp.where(x <= 0, 0.0, jnp.sqrt(jnp.where(x <= 0, 1.0, x)))
