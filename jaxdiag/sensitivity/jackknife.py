"""The Monte Carlo error of any function of the weights, from leaving out one batch of draws at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdiag._core.inputs import clean_log_weights
from jaxdiag._core.status import Status, flag
from jaxdiag._core.sums import BATCHES, batch_length, dot, in_batches, safe_sqrt
from jaxdiag.sensitivity.noise import MIN_DRAWS

FAINT = 1e-12  # not 0, so that a statistic may take the log of its weights


def base_weights(log_weights: Array | None, size: int, dtype: np.dtype) -> tuple[Array, Int[Array, ""]]:
    """Pooled weights that sum to 1, equal if none are given, and their status."""
    if log_weights is None:
        return jnp.full(size, 1 / size, dtype), flag(size < MIN_DRAWS, Status.FEW_DRAWS)
    clean, status = clean_log_weights(log_weights.ravel().astype(dtype))
    weights = jax.nn.softmax(clean)
    effective_draws = 1 / dot(weights, weights) + 0.5  # 0.5 absorbs rounding
    return weights, status | flag(effective_draws < MIN_DRAWS, Status.FEW_DRAWS)


def with_error(
    function: Callable[[Array], Array], weights: Float[Array, " n"], chains: int
) -> tuple[Array, Array]:
    """``function(weights)``, and its standard error."""
    labels = batch_labels(chains, weights.size // chains)

    def without(batch: Array) -> Array:
        kept = weights * jnp.where(labels == batch, FAINT, 1.0).astype(weights.dtype)
        return function(kept / kept.sum())

    # No draw is in the last batch, so that one is the whole sample, and the function is compiled once.
    values = jax.lax.map(without, jnp.arange(labels[-1] + 2, dtype=jnp.int32))
    return whole_and_error(jnp.moveaxis(values, 0, -1), left_out_sums(weights, chains))


def left_out_sums(values: Float[Array, "... n"], chains: int) -> Float[Array, "... batch"]:
    """The sum with each batch left out in turn, and last with none. That is all that a mean needs."""
    cells = in_batches(values, chains).sum(axis=-1)
    labels = batch_labels(chains, values.shape[-1] // chains)
    of_cells = np.unique(labels) if chains < BATCHES else labels.reshape(chains, -1)[:, 0]
    kept = np.where(of_cells[:, None] == np.arange(labels[-1] + 2), FAINT, 1.0)
    return dot(cells, jnp.asarray(kept, values.dtype))


def whole_and_error(
    values: Float[Array, "... batch"], rests: Float[Array, "... batch"]
) -> tuple[Array, Array]:
    """From a statistic with each batch left out and last with none, and the weight that each of those has."""
    whole, rests, count = values[..., -1], rests[..., :-1], values.shape[-1] - 1
    pulls = rests * (whole[..., None] - values[..., :-1])  # allows for batches of unequal weight
    pulls -= (1 - rests) * pulls.sum(axis=-1, keepdims=True)
    return whole, safe_sqrt((pulls**2).sum(axis=-1) * (count / max(1, count - 1)))


def batch_labels(chains: int, length: int) -> np.ndarray:
    """About 40 batches: stretches of one chain or, if the chains are many, groups of whole chains."""
    chain, draw = np.divmod(np.arange(chains * length, dtype=np.int32), length)
    if chains >= BATCHES:
        return chain * BATCHES // chains
    size = batch_length(chains, length)
    return chain * -(-length // size) + draw // size
