"""In which direction, and how fast, a posterior summary moves when a term is raised to a power."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxdiag._core.blocks import map_blocks
from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import by_draws
from jaxdiag._core.fusion import stored, total
from jaxdiag._core.inputs import (
    as_rows,
    as_terms_and_weights,
    check_survives_downcast,
    check_tree_of_draws,
    fill_ignored,
    pooled,
    working_dtype,
)
from jaxdiag._core.ordering import argsort, take, take_along
from jaxdiag._core.status import UNDEFINED, Status, flag, nan_where
from jaxdiag._core.sums import dot, running_sum
from jaxdiag.sensitivity import summaries
from jaxdiag.sensitivity.jackknife import base_weights, left_out_sums, whole_and_error, with_error
from jaxdiag.sensitivity.smooth_quantiles import Windows, has_density, left_out_slopes
from jaxdiag.sensitivity.terms import centre_term

Statistic = Callable[[Any, Array], ArrayLike]
"""``f(draws, weights)``, of draws pooled along their first axis and weights that sum to 1."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Slope:
    """A statistic's derivative. Fields but ``estimate`` are shaped ``(*statistic, *terms)``."""

    estimate: Float[Array, "..."]
    """The statistic itself."""
    value: Float[Array, "..."]
    """Its change for each unit of log2 α, or of a hyperparameter."""
    error: Float[Array, "..."]
    """The Monte Carlo standard error of ``value``."""
    status: Int[Array, "..."]
    """Bits of :class:`jaxdiag.Status`; 0 is clean."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SummarySlopes:
    """Each is shaped ``(*event, *terms)``, and the quantiles ``(probability, *event, *terms)``."""

    mean: Slope
    sd: Slope
    quantiles: Slope


def summary_slopes(
    draws: ArrayLike,
    log_density: ArrayLike,
    *,
    probabilities: Sequence[float] = summaries.PROBABILITIES,
    log_weights: ArrayLike | None = None,
) -> SummarySlopes:
    """The slopes of each variable's mean, sd and quantiles in log2 α, when each term is raised to α.

    A slope is in the variable's units, for each doubling of the term's power. The mean's is ln 2 · Cov(x, ℓ).

    Args:
        draws: Shaped ``(chain, draw, *event)``, of any real dtype.
        log_density: Shaped ``(chain, draw, *terms)``. Each term is scaled alone.
        probabilities: Of the quantiles. Static under jit.
        log_weights: Unnormalised, shaped ``(chain, draw)``. A draw at −inf is ignored.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(4, 10_000))
        >>> sd = summary_slopes(x, -(x**2) / 2).sd  # the sd is α^(−1/2), whose slope is −0.347
        >>> print(f"{sd.value:.2f} ± {sd.error:.2f}")
        -0.35 ± 0.01
    """
    draws, origin = summaries.about_origin(fill_ignored(draws, log_weights))
    log_density, log_weights = as_terms_and_weights(log_density, log_weights, draws)
    return _summary_slopes(draws, origin, log_density, log_weights, summaries.as_probabilities(probabilities))


def slope(
    draws: Any, log_density: ArrayLike, *, statistic: Statistic, log_weights: ArrayLike | None = None
) -> Slope:
    """The slope in log2 α of any statistic of weighted draws, by ``jvp`` through the weights.

    Args:
        draws: An array shaped ``(chain, draw, ...)``, or a pytree of them.
        log_density: Shaped ``(chain, draw, *terms)``. Each term is scaled alone.
        statistic: A JAX function ``f(draws, weights)`` that returns an array. Its draws are pooled along
            the first axis, and its weights sum to 1. One that moves in jumps, as a quantile
            by ``searchsorted`` does, is marked ``NO_DERIVATIVE``.
        log_weights: Unnormalised, shaped ``(chain, draw)``.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(4, 10_000))
        >>> result = slope(x, x, statistic=lambda x, weights: jnp.where(x > 0, weights, 0).sum())
        >>> print(f"P(x > 0) is {result.estimate:.2f}, and rises by {result.value:.2f}")
        P(x > 0) is 0.50, and rises by 0.28
    """
    draws = jax.tree.map(check_survives_downcast, check_tree_of_draws(draws))
    log_density, log_weights = as_terms_and_weights(log_density, log_weights, jax.tree.leaves(draws)[0])
    return _slope(draws, log_density, log_weights, statistic)


def _power_scores(log_density: Array, weights: Array) -> tuple[Float[Array, "term n"], Int[Array, " term"]]:
    """The derivative of each draw's log weight, (α − 1)ℓ, in log2 α."""
    terms, status = centre_term(as_rows(log_density), weights)
    return terms * math.log(2), status


def _weight_slopes(weights: Float[Array, " n"], scores: Float[Array, "term n"]) -> Float[Array, "term n"]:
    """The derivative of normalised weights, from that of their logs before they are normalised."""
    return weights * (scores - dot(scores, weights)[:, None])


def _blanked(estimate: Array, value: Array, error: Array, status: Array) -> Slope:
    error = nan_where(status, UNDEFINED | Status.FEW_DRAWS, error)
    return Slope(estimate, nan_where(status, UNDEFINED, value), error, status)


def reshaped(result: Slope, statistic: tuple[int, ...], terms: tuple[int, ...]) -> Slope:
    fields = (field.reshape(statistic + terms) for field in (result.value, result.error, result.status))
    return Slope(result.estimate.reshape(statistic), *fields)


@partial(jit, static=("probabilities",), effort=by_draws)
def _summary_slopes(
    draws: Array,
    origin: Array,
    log_density: Array,
    log_weights: Array | None,
    probabilities: tuple[float, ...],
) -> SummarySlopes:
    dtype = working_dtype(draws, log_density, log_weights)
    weights, weight_status = base_weights(log_weights, math.prod(draws.shape[:2]), dtype)
    scores, status = _power_scores(log_density, weights)
    along = Directions(scores, status | weight_status, None)
    terms = log_density.shape[2:]
    return summary_derivatives(draws, origin, weights, along, probabilities, terms, equal=log_weights is None)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Directions:
    """Ways for a posterior to change."""

    scores: Float[Array, "term n"]
    """The derivative of each draw's log density."""
    status: Int[Array, " term"]
    motions: Float[Array, "variable term n"] | None
    """The derivative of the draws themselves, if they move."""


def summary_derivatives(
    draws: Array,
    origin: Array,
    weights: Array,
    along: Directions,
    probabilities: tuple[float, ...],
    terms: tuple[int, ...],
    *,
    equal: bool,
) -> SummarySlopes:
    """``equal`` says that the weights are."""

    def of_block(block: Array, offsets: Array, motions: Array | None) -> Slope:
        return _of_block(block, offsets, weights, replace(along, motions=motions), probabilities, equal)

    offsets = origin.ravel().astype(weights.dtype)
    width = (len(along.scores) + 1) * (1 if equal else len(probabilities) + 1)
    result = map_blocks(of_block, draws, offsets, along.motions, width=width)

    def part(which: int | slice, leading: tuple[int, ...] = ()) -> Slope:
        chosen = jax.tree.map(lambda field: jnp.moveaxis(field, draws.ndim - 2, 0)[which], result)
        return reshaped(chosen, leading + draws.shape[2:], terms)

    return SummarySlopes(part(0), part(1), part(slice(2, None), (len(probabilities),)))


def _of_block(
    block: Array,
    offsets: Array,
    weights: Array,
    along: Directions,
    probabilities: tuple[float, ...],
    equal: bool,
) -> Slope:
    """For each variable, a row for each of the mean, the sd and the quantiles."""
    chains = block.shape[1]
    x, origin, unit, own_status = summaries.rescaled(pooled(block), weights)
    status, motions = own_status[:, None] | along.status, along.motions
    if motions is not None:
        finite = jnp.isfinite(motions).all(axis=-1)
        motions = jnp.where(finite[..., None], motions / unit[:, None, None], 0.0)
        status |= flag(~finite, Status.NO_DERIVATIVE)

    rows = jnp.concatenate([weights[None], weights * along.scores])
    estimates, slopes = _moment_slopes(x, rows, motions, chains)
    jumps = jnp.zeros(estimates.shape, bool)
    if probabilities:
        order, windows = argsort(x), Windows.about(probabilities, x.shape[-1])
        ordered, in_order = take_along(x, order), take(weights, order)
        points = summaries.quantiles(ordered, running_sum(in_order) - in_order / 2, probabilities)
        of_points = left_out_slopes(x, order, rows, motions, windows, chains=chains, equal=equal)
        estimates, slopes = jnp.hstack([estimates, points]), jnp.hstack([slopes, of_points])
        jumps = jnp.hstack([jumps, ~has_density(ordered, in_order, windows)])
    value, error = whole_and_error(slopes, left_out_sums(weights, chains))

    estimates = jnp.where(status[:, :1] & int(Status.CONSTANT), 0.0, unit[:, None] * estimates)
    is_sd = np.arange(estimates.shape[1]) == 1  # which has no origin
    estimates += jnp.where(is_sd, 0 * origin[:, None], (origin + offsets)[:, None])
    estimates = nan_where(status[:, :1], Status.BAD_WEIGHTS, estimates)
    status = status[:, None] | flag(jumps, Status.NO_DERIVATIVE)[..., None]
    return _blanked(estimates, unit[:, None, None] * value, unit[:, None, None] * error, status)


def _moment_slopes(
    x: Float[Array, "variable n"], rows: Float[Array, "row n"], motions: Array | None, chains: int
) -> tuple[Float[Array, "variable 2"], Float[Array, "variable 2 term batch"]]:
    """The mean and the sd; and their slopes with each batch left out in turn, and last with none."""
    centre = jax.lax.stop_gradient(total(x * rows[0]))
    centred = (x - centre[:, None])[:, None]
    powers = jnp.stack([jnp.ones_like(centred), centred, centred**2])
    sums = left_out_sums(stored(powers * rows), chains)
    moments, tangents = sums[:, :, :1], sums[:, :, 1:]
    if motions is not None:
        rises = jnp.stack([jnp.zeros_like(centred), jnp.ones_like(centred), 2 * centred])
        tangents += left_out_sums(stored(rises * motions * rows[0]), chains)
    mean, sd = summaries.mean_and_sd(moments[:, :, 0, -1])
    slopes = jax.jvp(summaries.mean_and_sd, (jnp.broadcast_to(moments, tangents.shape),), (tangents,))[1]
    return jnp.stack([centre + mean, sd], axis=-1), slopes.swapaxes(0, 1)


@partial(jit, static=("statistic",))
def _slope(draws: Any, log_density: Array, log_weights: Array | None, statistic: Statistic) -> Slope:
    chains, length = log_density.shape[:2]
    dtype = working_dtype(*jax.tree.leaves(draws), log_density, log_weights)
    together = jax.tree.map(lambda leaf: leaf.reshape(chains * length, *leaf.shape[2:]), draws)
    weights, weight_status = base_weights(log_weights, chains * length, dtype)
    scores, status = _power_scores(log_density, weights)

    def of_weights(w: Array) -> Array:
        return jnp.asarray(statistic(together, w)).astype(dtype)

    def derivatives(w: Array) -> Array:
        return jax.vmap(lambda t: jax.jvp(of_weights, (w,), (t,))[1], out_axes=-1)(_weight_slopes(w, scores))

    estimate = of_weights(weights)
    value, error = with_error(derivatives, weights, chains)
    secant, rounding = jax.vmap(partial(_secant, of_weights, weights), out_axes=-1)(scores)
    # Autodiff sees no jump, and would report it as a slope of 0.
    smooth = abs(secant - value) <= 5 * error + 0.2 * abs(value) + rounding
    smooth &= (value != 0) | (error != 0) | (secant == 0)
    finite = jnp.isfinite(estimate)[..., None]
    for leaf in jax.tree.leaves(together):  # a comparison would hide a NaN
        finite &= (jnp.isfinite(leaf).reshape(len(leaf), -1).all(axis=1) | (weights == 0)).all()
    status = status | weight_status | flag(~finite, Status.NON_FINITE_DRAWS)
    status |= flag(finite & ~smooth, Status.NO_DERIVATIVE)
    result = _blanked(
        jnp.where(finite[..., 0], nan_where(weight_status, Status.BAD_WEIGHTS, estimate), jnp.nan),
        value,
        error,
        status,
    )
    return reshaped(result, estimate.shape, log_density.shape[2:])


def _secant(function: Callable[[Array], Array], weights: Array, score: Array) -> tuple[Array, Array]:
    """A central difference over a step that changes no weight by more than a factor e, and its rounding."""
    largest = abs(score).max()
    step = 1 / jnp.where(largest > 0, largest, 1.0)
    tilted = weights * jnp.exp(jnp.stack([step * score, -step * score]))
    ahead, behind = jax.lax.map(function, tilted / tilted.sum(axis=-1, keepdims=True))
    return (ahead - behind) / (2 * step), 100 * float(jnp.finfo(step.dtype).eps) * abs(ahead) / step
