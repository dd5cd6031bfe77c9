"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry, arXiv:1507.02646)."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import by_draws
from jaxdiag._core.errors import InputError
from jaxdiag._core.fusion import inlined, total
from jaxdiag._core.inputs import as_log_values, clean_log_weights, real_array, working_dtype
from jaxdiag._core.ordering import argsort, take
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import Status, flag, nan_where

GOOD_PARETO_K, MAX_PARETO_K = 0.5, 0.7
_SHORTEST_TAIL = 5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SmoothedWeights:
    """The result of :func:`pareto_smooth`."""

    log_weights: Float[Array, "chain draw"]
    """Relative to the largest raw weight. Normalising them would cost float32 its small differences."""
    pareto_k: Float[Array, ""]
    """The tail's shape. Above 0.7 the weights are unreliable."""
    status: Int[Array, ""]
    """Bits of :class:`jaxdiag.Status`; 0 is clean."""

    @property
    @kernel_settings()
    def weights(self) -> Float[Array, "chain draw"]:
        """The weights, summing to 1."""
        return jax.nn.softmax(self.log_weights, axis=(-2, -1))

    @property
    @kernel_settings()
    def ess(self) -> Float[Array, ""]:
        """The importance ESS, 1/Σw². It does not allow for autocorrelation."""
        return 1 / (self.weights**2).sum(axis=(-2, -1))


def pareto_smooth(log_weights: ArrayLike, *, tail: int | None = None) -> SmoothedWeights:
    """Replace the largest importance weights by quantiles of a generalised Pareto fit to them.

    Of S pooled draws, the tail is those strictly above the (M+1)th largest, M = ceil(min(S/5, 3√S)).

    Args:
        log_weights: Unnormalised, shaped ``(chain, draw)``. Use ``vmap`` for several sets.
        tail: Another M, such as ceil(3√(S/r_eff)) for autocorrelated draws. Static under jit.
    """
    values = real_array("log_weights", log_weights)
    if values.ndim != 2 or values.size < 2:
        raise InputError(
            f"log_weights must be shaped (chain, draw), with two draws or more, not {values.shape}."
        )
    if tail is not None and not (isinstance(tail, int | np.integer) and 0 < tail < values.size):
        raise InputError(f"tail must be a whole number from 1 to {values.size - 1:,}, but it is {tail}.")
    return _pareto_smooth(as_log_values("log_weights", values, values, scalar=True), tail)


@partial(jit, static=("tail",), effort=lambda log_weights: by_draws(log_weights))
def _pareto_smooth(log_weights: Array, tail: int | None) -> SmoothedWeights:
    raw, status = clean_log_weights(log_weights.ravel().astype(working_dtype(log_weights)))
    smoothed, k, tail_status = smooth(raw, tail)
    return SmoothedWeights(
        nan_where(status, Status.BAD_WEIGHTS, smoothed.reshape(log_weights.shape)),
        k,
        jnp.where(status == 0, tail_status, status),
    )


def tail_length(draws: int) -> int:
    return math.ceil(min(draws / 5, 3 * math.sqrt(draws)))


def smooth(
    raw: Float[Array, " n"], longest: int | None = None
) -> tuple[Float[Array, " n"], Float[Array, ""], Int[Array, ""]]:
    """Smooth log weights whose largest is 0. Returns them with k and a status."""
    longest = longest or tail_length(raw.size)
    where = argsort(-raw)[: longest + 1]  # several times as fast as ``top_k``
    top = take(raw, where)
    k, smoothed = fit_tail(top, jnp.exp(raw).sum(), raw.size)
    status = flag(k > MAX_PARETO_K, Status.HIGH_PARETO_K) | flag(jnp.isnan(k), Status.NO_TAIL)
    return raw.at[where[:-1]].set(smoothed), k, status


@inlined()
def fit_tail(
    top: Float[Array, " m"], mass: Array, draws: int
) -> tuple[Float[Array, ""], Float[Array, " m-1"]]:
    """Pareto k, and the smoothed tail, from the largest log weights as they fall from 0. The last is the cut.

    ``mass`` is the sum of all the weights.
    """
    tail, cut = top[:-1], jnp.maximum(top[-1], jnp.finfo(top.dtype).min)
    inside = tail > cut
    count = inside.sum(dtype=top.dtype)
    negligible = float(jnp.finfo(top.dtype).tiny) ** 0.4
    has_tail = (count >= _SHORTEST_TAIL) & (inside & (tail < 0)).any()
    has_tail &= cut < -negligible  # or the weights are as good as equal

    level = jnp.where(inside, tail, 0.0)
    excess = -jnp.exp(level) * jnp.expm1(cut - level)  # exp(level) − exp(cut), without cancellation
    quartile = excess[(count - jnp.floor(count / 4 + 0.5)).astype(jnp.int32)]
    fitted = has_tail & (quartile > excess[0] * negligible)

    # Where nothing can be fitted, a harmless tail stands in and its fit is thrown away.
    ranks = jnp.arange(tail.size, dtype=top.dtype)
    largest, used = jnp.where(fitted, excess[0], 1.0), inside | ~fitted
    scaled = jnp.where(fitted, excess / largest, 1 / (1 + ranks))
    k, scale = _fit_generalised_pareto(scaled, used, jnp.where(fitted, quartile / largest, 0.5))
    survival = jnp.where(inside, (ranks + 0.5) / jnp.maximum(count, 1), 0.5)
    quantiles = jnp.logaddexp(cut, jnp.log(scale * largest) + _log_quantile(survival, k))
    smoothed = jnp.where(inside & fitted, jnp.minimum(quantiles, 0.0), tail)

    # A tail that spans more than the float type can, or a few draws that hold most weight, is hopeless.
    hopeless = has_tail | (mass < 2 * _SHORTEST_TAIL) & (draws > 4 * _SHORTEST_TAIL)
    return jnp.where(fitted, k, jnp.where(hopeless, jnp.inf, jnp.nan)), smoothed


def strain(log_weights: Float[Array, " n"], k: Array, *, moved: bool = False) -> Int[Array, ""]:
    """Whether smoothed weights are too uneven to trust, though k may be below 0.7.

    Where the draws miss a tail of the target, k is underestimated. So the heavier the tail that it does show,
    the more of the draws must be effective. Moved draws must show that their map fits.
    """
    weights = jax.nn.softmax(log_weights)
    share = 1 / (weights**2).sum() / weights.size
    needed = jnp.where(k > GOOD_PARETO_K, 0.9, jnp.where((k > 0) | moved, 0.5, 0.0))
    return flag(share < needed, Status.STRAINED_WEIGHTS)


def _fit_generalised_pareto(
    excess: Float[Array, " m"], used: Bool[Array, " m"], quartile: Array
) -> tuple[Array, Array]:
    """Zhang and Stephens's posterior-mean fit to excesses whose largest is 1. Returns shape and scale."""
    n = used.sum(dtype=excess.dtype)
    larger, smaller = jnp.pad(jnp.where(used, excess, 0.0), (0, -excess.size % 32)).reshape(2, -1)
    points = 30 + jnp.floor(jnp.sqrt(n))
    # Ties shorten the tail, and with it the grid; shapes stay static and the spare points are masked.
    j = jnp.arange(1, 31 + math.isqrt(excess.size), dtype=excess.dtype)
    grid = 1 + (1 - jnp.sqrt(points / (jnp.minimum(j, points) - 0.5))) / (3 * quartile)

    moments = [(larger**power + smaller**power).sum() / (n * power) for power in (1, 2, 3)]

    def profile(theta: Array) -> tuple[Array, Array]:
        # The logs take most of the time, so each is of two factors, and none is by ``log1p``.
        shape = total(jnp.log((1 - theta * larger) * (1 - theta * smaller))) / n
        # Near the exponential limit those would lose their digits, and a series takes over.
        is_small = abs(theta) < float(jnp.finfo(theta.dtype).eps) ** 0.25
        near, far = jnp.where(is_small, theta, 0.0), jnp.where(is_small, 1.0, theta)
        scale = jnp.where(is_small, moments[0] + near * (moments[1] + near * moments[2]), -shape / far)
        return -theta * scale, scale

    shapes, scales = jax.vmap(profile)(grid)
    posterior = jax.nn.softmax(-n * (jnp.log(scales) + shapes), where=j <= points)
    shape, scale = profile((grid * posterior).sum())
    return (n * shape + 5) / (n + 10), scale  # shrunk toward 0.5, after the scale is taken


def _log_quantile(survival: Array, k: Array) -> Array:
    """log((survival^−k − 1)/k), without overflow for a large k."""
    k = jnp.where(k == 0, jnp.finfo(k.dtype).eps, k)
    power = -k * jnp.log(survival)
    return jnp.maximum(power, 0.0) + jnp.log(-jnp.expm1(-abs(power)) / abs(k))
