"""In which direction, and how fast, a posterior summary moves when a term is raised to a power."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxdiag._core.blocks import map_variables
from jaxdiag._core.compiled import jit
from jaxdiag._core.inputs import (
    as_rows,
    as_terms_and_weights,
    check_survives_downcast,
    check_tree_of_draws,
    fill_ignored,
    working_dtype,
)
from jaxdiag._core.ordering import fast_order, take
from jaxdiag._core.status import UNDEFINED, Status, flag, nan_where
from jaxdiag.sensitivity import summaries
from jaxdiag.sensitivity.jackknife import base_weights, with_error
from jaxdiag.sensitivity.terms import centre_term, weight_slopes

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


def _blanked(estimate: Array, value: Array, error: Array, status: Array) -> Slope:
    error = nan_where(status, UNDEFINED | Status.FEW_DRAWS, error)
    return Slope(estimate, nan_where(status, UNDEFINED, value), error, status)


def reshaped(result: Slope, statistic: tuple[int, ...], terms: tuple[int, ...]) -> Slope:
    fields = (field.reshape(statistic + terms) for field in (result.value, result.error, result.status))
    return Slope(result.estimate.reshape(statistic), *fields)


@partial(jit, static=("probabilities",))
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
    return summary_derivatives(draws, origin, weights, along, probabilities, log_density.shape[2:])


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
) -> SummarySlopes:
    def one_variable(row: tuple[Array, Array, Array | None]) -> Slope:
        return _of_one_variable(*row, weights, along, probabilities, chains=len(draws))

    rows = as_rows(draws), origin.ravel().astype(weights.dtype), along.motions
    result = map_variables(one_variable, rows, width=len(along.scores) + len(probabilities))

    def part(which: int | slice, leading: tuple[int, ...] = ()) -> Slope:
        chosen = jax.tree.map(lambda field: jnp.swapaxes(field, 0, 1)[which], result)
        return reshaped(chosen, leading + draws.shape[2:], terms)

    return SummarySlopes(part(0), part(1), part(slice(2, None), (len(probabilities),)))


def _of_one_variable(
    raw: Array,
    offset: Array,
    motions: Array | None,
    weights: Array,
    along: Directions,
    probabilities: tuple[float, ...],
    chains: int,
) -> Slope:
    """One row for each of the mean, the sd and the quantiles."""
    x, origin, unit, status = summaries.rescaled(raw, weights)
    order = fast_order(x)
    status = status | along.status
    if motions is not None:
        finite = jnp.isfinite(motions).all(axis=-1)
        motions = jnp.where(finite[:, None], motions / unit, 0.0)
        status |= flag(~finite, Status.NO_DERIVATIVE)

    def statistics(w: Array, x: Array = x) -> Array:
        smooth = summaries.smooth_quantiles(take(x, order), take(w, order), probabilities)
        return jnp.concatenate([summaries.mean_and_sd(x, w), smooth])

    def derivatives(w: Array) -> Array:
        at, tangents = (w, x), (weight_slopes(w, along.scores), motions)
        count = 1 if motions is None else 2
        return jax.vmap(lambda *t: jax.jvp(statistics, at[:count], t)[1], out_axes=1)(*tangents[:count])

    value, error = with_error(derivatives, weights, chains)
    ranked = take(x, order), take(weights, order), probabilities
    jumps = jnp.pad(~summaries.has_density(*ranked), (2, 0))
    estimate = jnp.concatenate([summaries.mean_and_sd(x, weights), summaries.quantiles(*ranked)])
    estimate = jnp.where(status[0] & int(Status.CONSTANT), 0.0, unit * estimate)
    estimate += jnp.where(jnp.arange(estimate.size) == 1, 0 * origin, origin + offset)  # an sd has no origin
    estimate = nan_where(status[0], Status.BAD_WEIGHTS, estimate)
    return _blanked(estimate, unit * value, unit * error, status | flag(jumps, Status.NO_DERIVATIVE)[:, None])


@partial(jit, static=("statistic",))
def _slope(draws: Any, log_density: Array, log_weights: Array | None, statistic: Statistic) -> Slope:
    chains, length = log_density.shape[:2]
    dtype = working_dtype(*jax.tree.leaves(draws), log_density, log_weights)
    pooled = jax.tree.map(lambda leaf: leaf.reshape(chains * length, *leaf.shape[2:]), draws)
    weights, weight_status = base_weights(log_weights, chains * length, dtype)
    scores, status = _power_scores(log_density, weights)

    def of_weights(w: Array) -> Array:
        return jnp.asarray(statistic(pooled, w)).astype(dtype)

    def derivatives(w: Array) -> Array:
        return jax.vmap(lambda t: jax.jvp(of_weights, (w,), (t,))[1], out_axes=-1)(weight_slopes(w, scores))

    estimate = of_weights(weights)
    value, error = with_error(derivatives, weights, chains)
    secant, rounding = jax.vmap(partial(_secant, of_weights, weights), out_axes=-1)(scores)
    # Autodiff sees no jump, and would report it as a slope of 0.
    smooth = abs(secant - value) <= 5 * error + 0.2 * abs(value) + rounding
    smooth &= (value != 0) | (error != 0) | (secant == 0)
    finite = jnp.isfinite(estimate)[..., None]
    for leaf in jax.tree.leaves(pooled):  # a comparison would hide a NaN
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
