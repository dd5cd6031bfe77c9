"""Indices that compare two distributions, and the overall index of many."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdiag._core.compiled import jit
from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import common_floats, included_members
from jaxdiag.agreement import densities


def index(likelihood: Any, posterior: Any) -> Float[Array, "..."]:
    """The individual agreement index, A = ∫pq / ∫p², of a likelihood p and its marginal posterior q.

    Both are densities on one even grid, the last axis, in any scale. The index is 1 if the model leaves
    the likelihood as it is, and 0 if the two are disjoint. It is NaN for a density that is negative, not
    finite, or zero everywhere.

    >>> print(f"{index([1, 2, 1], [0, 1, 0]):.3f}")
    1.333
    """
    return _index(*densities.on_one_grid(log=False, likelihood=likelihood, posterior=posterior))


@jit
def _index(likelihood: Array, posterior: Array) -> Array:
    (p, p_usable), (q, q_usable) = map(densities.clean, densities.in_one_dtype(likelihood, posterior))
    value = (p * q).sum(axis=-1) / q.sum(axis=-1) * p.sum(axis=-1) / (p * p).sum(axis=-1)
    return jnp.where(p_usable & q_usable, value, jnp.nan)


def log_index(log_likelihood: Any, log_posterior: Any) -> Float[Array, "..."]:
    """The log of :func:`index`, from log densities. It keeps its value and gradient far into the tails."""
    logs = densities.on_one_grid(log=True, log_likelihood=log_likelihood, log_posterior=log_posterior)
    return _log_index(*logs)


@jit
def _log_index(*logs: Array) -> Array:
    (log_p, p_usable), (log_q, q_usable) = map(densities.clean_log, densities.in_one_dtype(*logs))
    value = densities.log_sum(densities.log_factor(log_p) + densities.log_masses(log_q))
    return jnp.where(p_usable & q_usable, value, jnp.nan)


def convergence_integral(first: Any, second: Any) -> Float[Array, "..."]:
    """C = (∫qq′)² / (∫q² ∫q′²), for two estimates of one marginal on an even grid. It should pass 0.95."""
    return _convergence_integral(*densities.on_one_grid(log=False, first=first, second=second))


@jit
def _convergence_integral(first: Array, second: Array) -> Array:
    (p, p_usable), (q, q_usable) = map(densities.clean, densities.in_one_dtype(first, second))
    value = (p * q).sum(axis=-1) ** 2 / ((p * p).sum(axis=-1) * (q * q).sum(axis=-1))
    return jnp.where(p_usable & q_usable, value, jnp.nan)


def overall(indices: Any, *, questioned: Any = None) -> Float[Array, "..."]:
    """A_overall = (Π A_i)^(1/√n), over the last axis, leaving out the ``questioned``.

    >>> print(f"{overall([0.7991, 0.7991]):.3f}")
    0.728
    """
    (indices,) = common_floats(indices=indices)
    if indices.ndim == 0:
        raise InputError("indices must have the measurements as their last axis, but it is one number.")
    return _overall(indices, included_members(questioned, indices.shape))


@jit
def _overall(indices: Array, included: Array) -> Array:
    usable = (indices >= 0) & (indices < jnp.inf)
    logs = densities.log_or_minus_inf(jnp.where(usable, indices, 1.0))
    defined = (usable | ~included).all(axis=-1) & included.any(axis=-1)
    return jnp.where(defined, root_n(jnp.where(included, logs, 0.0).sum(axis=-1), included), jnp.nan)


def root_n(log_product: Float[Array, "..."], included: Bool[Array, "... member"]) -> Float[Array, "..."]:
    """A product of n indices to the power 1/√n, which keeps its spread the same for any n."""
    count = jnp.maximum(included.sum(axis=-1), 1).astype(log_product.dtype)
    return jnp.exp(log_product / jnp.sqrt(count))
