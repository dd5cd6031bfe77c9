"""How far chance alone moves a variable's distribution when a term is scaled."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.sums import dot, in_batches

MIN_DRAWS = 100
"""Ten batches of ten draws: the least that gives a usable variance."""


def chance_variance(
    x: Float[Array, " n"], weights: Float[Array, " n"], weight_slopes: Float[Array, "term n"], chains: int
) -> Float[Array, " term"]:
    """The Monte Carlo variance of Σ s·dw/dt, with s the standardised indicator of x above its mean.

    Batch means catch autocorrelation. The variance under independent draws is a floor, since a batch
    estimate that is too low by chance would turn noise into a finding.
    """
    above = (x > dot(x, weights)).astype(x.dtype)
    share = dot(above, weights)
    indicator_variance = dot((above - share) ** 2, weights**2) / dot(weights, weights)
    indicator_variance = jnp.maximum(indicator_variance, jnp.finfo(x.dtype).eps)
    totals = jnp.einsum(
        "bd,tbd->tb",
        in_batches(above - share, chains),
        in_batches(weight_slopes, chains),
        precision="highest",
    )
    batch_weights = in_batches(weights, chains).sum(axis=-1)
    residuals = totals - jnp.outer(totals.sum(axis=-1), batch_weights)
    batches = batch_weights.size
    between = (residuals**2).sum(axis=-1) * (batches / max(1, batches - 1)) / indicator_variance
    return jnp.maximum(between, (weight_slopes**2).sum(axis=-1))
