"""Running sums and sums over batches of draws."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_RUN = 16
_LONGEST_PRODUCT = 2**14
BATCHES = 40
_SHORTEST_BATCH = 10


def dot(a: Array, b: Array) -> Array:
    """A matrix product at full precision, which is not the default on a GPU."""
    return jnp.matmul(a, b, precision="highest")


def weighted_sums(values: Float[Array, " n"], weights: Float[Array, "n sum"]) -> Float[Array, " sum"]:
    """A product is quicker, but adds in one run, which loses a long chain's small terms in float32."""
    return dot(values, weights) if values.size <= _LONGEST_PRODUCT else (values * weights.T).sum(axis=-1)


def running_sum(values: Float[Array, "*rows n"], *, reverse: bool = False) -> Float[Array, "*rows n"]:
    """``cumsum`` along the last axis, in short runs by a triangular product, which XLA does faster."""
    sums = running_sum_of_runs(in_runs(values), reverse=reverse)
    return jax.lax.collapse(sums, -2)[..., : values.shape[-1]]


def in_runs(values: Array) -> Array:
    """Cut the last axis into short runs, padding it with zeros."""
    *rows, n = values.shape
    return jnp.pad(values, [(0, 0)] * len(rows) + [(0, -n % _RUN)]).reshape(*rows, -(-n // _RUN), _RUN)


def running_sum_of_runs(values: Float[Array, "*rows run step"], *, reverse: bool = False) -> Array:
    rows, lower = values.shape[:-2], jnp.tri(_RUN, dtype=values.dtype)
    within = dot(values, lower if reverse else lower.T)
    # Shifting, not subtracting, keeps a small sum exact beside a large run.
    shift = (-1, 1, 0) if reverse else (1, -1, 0)
    totals = within[..., 0 if reverse else -1]
    neighbours = jax.lax.pad(totals, jnp.zeros((), values.dtype), [(0, 0, 0)] * len(rows) + [shift])
    before = jax.lax.cumsum(neighbours, axis=len(rows), reverse=reverse)
    return within + before[..., None]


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
