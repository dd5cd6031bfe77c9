"""How far chance alone moves a variable's distribution when a term is scaled."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.fusion import inlined, stored
from jaxdiag._core.sums import in_batches, weighted_sums

MIN_DRAWS = 100
"""Ten batches of ten draws: the least that gives a usable variance."""


@inlined()
def chance_variance(
    x: Float[Array, "variable n"], weights: Float[Array, " n"], slopes: Float[Array, "term n"], chains: int
) -> Float[Array, "variable term"]:
    """The Monte Carlo variance of Σ s·dw/dt, with s the standardised indicator of x above its mean.

    Batch means catch autocorrelation. The variance under independent draws is a floor, since a batch
    estimate that is too low by chance would turn noise into a finding.
    """
    above = (x > weighted_sums(x, weights[None])).astype(x.dtype)
    rows = stored(in_batches(jnp.concatenate([weights[None], jnp.square(weights)[None], slopes]), chains))
    whole = rows.sum(axis=-1)
    # One product gives every sum over the draws above the mean.
    upper = jnp.einsum("vbd,tbd->vtb", in_batches(above, chains), rows, precision="highest")
    above_sums, sums = upper.sum(axis=-1), whole.sum(axis=-1)
    share, above_squares = above_sums[:, :1], above_sums[:, 1:2]
    below_squares = jnp.maximum(sums[1] - above_squares, 0.0)
    indicator_variance = (above_squares * (1 - share) ** 2 + below_squares * share**2) / sums[1]
    indicator_variance = jnp.maximum(indicator_variance, jnp.finfo(x.dtype).eps)

    in_batch, in_all = upper[:, 2:] - share[..., None] * whole[2:], above_sums[:, 2:] - share * sums[2:]
    residuals, batches = in_batch - in_all[..., None] * whole[0], whole.shape[-1]
    between = jnp.square(residuals).sum(axis=-1) * (batches / max(1, batches - 1)) / indicator_variance
    return jnp.maximum(between, jnp.square(slopes).sum(axis=-1))
