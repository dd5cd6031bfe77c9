"""Effective sample sizes."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxdiag.convergence.gate import Chains, Diagnostic, diagnose
from jaxdiag.convergence.ranks import Halves, Ranked, below_quantile, rank

_FEW_HALVES = 16


def ess_bulk(draws: ArrayLike) -> Diagnostic:
    """The effective sample size of the split chains' normal scores (Vehtari et al., 2021).

    Args:
        draws: Shaped ``(chain, draw, *event)``, of any real dtype.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(4, 250)).repeat(4, axis=1)  # 1,000 distinct draws
        >>> print(round(float(ess_bulk(x).value), -2))
        1000.0
    """
    return diagnose(_bulk, draws, "an effective sample size")


def ess_tail(draws: ArrayLike) -> Diagnostic:
    """The smaller of the effective sample sizes of the 5% and 95% points (Vehtari et al., 2021).

    Args:
        draws: Shaped ``(chain, draw, *event)``, of any real dtype.
    """
    return diagnose(_tail, draws, "an effective sample size")


def _bulk(x: Chains) -> Array:
    return effective_size(rank(x).scores)


def _tail(x: Chains) -> Array:
    return jax.vmap(effective_size)(tail_indicators(rank(x))).min()


def tail_indicators(ranked: Ranked) -> Float[Array, "tail half chain draw"]:
    return jnp.stack([below_quantile(ranked, 0.05), below_quantile(ranked, 0.95)])


def effective_size(halves: Halves) -> Float[Array, ""]:
    """From the autocorrelations. A constant, as a tail's indicator can be, counts every draw."""
    varies = halves.max() > halves.min()
    time = _autocorrelation_time(_autocorrelation(halves, varies))
    return jnp.where(varies, capped_size(halves.size, time), halves.size)


def effective_size_across_chains(halves: Halves) -> Float[Array, ""]:
    """From the spread of the chains' means, for many chains too short to show an autocorrelation."""
    varies = halves.max() > halves.min()
    length = halves.size / halves.shape[1]
    time = length * halves.mean(axis=(0, 2)).var(ddof=1) / jnp.where(varies, halves.var(ddof=1), 1.0)
    return jnp.where(varies, capped_size(halves.size, time), halves.size)


def capped_size(draws: int, time: Array) -> Array:
    """Draws over the autocorrelation time, whose estimate can reach 0 or less for an antithetic chain."""
    return draws / jnp.maximum(time, 1 / math.log10(draws))


def _autocorrelation(halves: Halves, varies: Array) -> Float[Array, " lag"]:
    """Pooled over chains, and raised by any difference between their means."""
    length = halves.shape[-1]
    means = halves.mean(axis=-1, keepdims=True)
    padded = 1 << (2 * length - 1).bit_length()  # so that no lag wraps round
    spectrum = jnp.fft.rfft(halves - means, padded)
    each = (spectrum * spectrum.conj()).real.reshape(means.size, -1)
    # XLA is slow to reduce along a short axis that is not the last.
    power = (sum(each) if len(each) <= _FEW_HALVES else each.sum(axis=0)) / len(each)
    covariance = jnp.fft.irfft(power, padded)[:length] / length
    within = covariance[0] * length / (length - 1)
    pooled = jnp.where(varies, covariance[0] + means.var(ddof=1), 1.0)
    return (1 - (within - covariance) / pooled).at[0].set(1.0)


def _autocorrelation_time(correlation: Float[Array, " lag"]) -> Float[Array, ""]:
    """Geyer's sum: pairs of lags up to the first that is not positive, made to fall, then one more lag."""
    last = max(0, (correlation.size - 3) // 2)
    even, odd = correlation[: 2 * last + 2].reshape(-1, 2).T
    pairs, index = even + odd, jnp.arange(last + 1)
    stop = jnp.where(pairs > 0, last, index).min()
    final = jnp.where(pairs[stop] >= 0, even[stop], jnp.maximum(even[stop], 0.0))
    return 2 * jnp.where(index < stop, jax.lax.cummin(pairs), 0.0).sum() + final - 1
