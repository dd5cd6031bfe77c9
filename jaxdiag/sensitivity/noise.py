"""How far chance alone moves a variable's distribution when a term is scaled."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.sums import in_batches

MIN_DRAWS = 100
"""Ten batches of ten draws: the least that gives a usable variance."""


def chance_variance(
    x: Float[Array, " n"], weights: Float[Array, " n"], weight_slopes: Float[Array, "term n"], chains: int
) -> Float[Array, " term"]:
    """The Monte Carlo variance of Σ s·dw/dt, with s the standardised indicator of x above its mean.

    Batch means catch autocorrelation. The variance under independent draws is a floor, since a batch
    estimate that is too low by chance would turn noise into a finding.
    """
    above = (x > (x * weights).sum()).astype(x.dtype)
    rows = in_batches(jnp.vstack([weights, weights**2, weight_slopes]), chains)
    whole = rows.sum(axis=-1)
    # One product gives every sum over the draws above the mean.
    upper = jnp.einsum("bd,tbd->tb", in_batches(above, chains), rows, precision="highest")
    share, lower_squares = upper[0].sum(), jnp.maximum(whole[1] - upper[1], 0.0).sum()
    indicator_variance = (upper[1].sum() * (1 - share) ** 2 + lower_squares * share**2) / whole[1].sum()
    indicator_variance = jnp.maximum(indicator_variance, jnp.finfo(x.dtype).eps)
    totals, batch_weights = upper[2:] - share * whole[2:], whole[0]
    residuals = totals - jnp.outer(totals.sum(axis=-1), batch_weights)
    batches = batch_weights.size
    between = (residuals**2).sum(axis=-1) * (batches / max(1, batches - 1)) / indicator_variance
    return jnp.maximum(between, (weight_slopes**2).sum(axis=-1))
