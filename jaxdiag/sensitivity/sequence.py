"""A posterior at finite powers of a term: its summaries, and how far it has moved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxdiag._core.blocks import map_variables
from jaxdiag._core.compiled import jit
from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import as_log_values, as_rows, check_draws, is_traced, real_array, working_dtype
from jaxdiag._core.ordering import fast_order, take
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import UNDEFINED, Status, nan_where
from jaxdiag._core.sums import dot, safe_sqrt
from jaxdiag.sensitivity import summaries
from jaxdiag.sensitivity.distances import Distances, distances
from jaxdiag.sensitivity.finite import power_weights, weight_shift
from jaxdiag.sensitivity.jackknife import base_weights, with_error
from jaxdiag.sensitivity.pareto import SmoothedWeights, strain
from jaxdiag.sensitivity.tails import unseen_tail


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Reweighted:
    """Summaries of weighted draws, each shaped ``(*event,)``; the quantiles are ``(probability, *event)``."""

    mean: Float[Array, "..."]
    mean_error: Float[Array, "..."]
    sd: Float[Array, "..."]
    sd_error: Float[Array, "..."]
    quantiles: Float[Array, "..."]
    distances: Distances
    """From the posterior with equal weights."""
    status: Int[Array, "..."]
    """Bits of :class:`jaxdiag.Status`; 0 is clean."""
    mean_status: Int[Array, "..."]
    """Those that bear on the mean, which may be reliable where the sd is not."""
    sd_status: Int[Array, "..."]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PowerSequence:
    """The result of :func:`power_sequence`. Every array starts with an axis for α."""

    weights: SmoothedWeights
    posterior: Reweighted
    """Its status includes that of the weights."""


@kernel_settings()
def reweighted(
    draws: ArrayLike,
    log_weights: ArrayLike,
    *,
    moved: ArrayLike | None = None,
    probabilities: Sequence[float] = summaries.PROBABILITIES,
) -> Reweighted:
    """Each variable's mean, sd and quantiles under given weights, and its distances from the plain draws.

    Args:
        draws: Shaped ``(chain, draw, *event)``.
        log_weights: Unnormalised, shaped ``(chain, draw)``. They are not smoothed.
        moved: The draws that the weights belong to, if :func:`moment_match` has moved them.
        probabilities: Of the quantiles. Static under jit.
    """
    draws = check_draws(draws)
    if moved is not None:
        if (moved := real_array("moved", moved)).shape != draws.shape:
            raise InputError(f"moved must have the draws' shape {draws.shape}, not {moved.shape}.")
        on_host = isinstance(draws, np.ndarray) and isinstance(moved, np.ndarray)
    both = draws if moved is None else (np if on_host else jnp).concatenate([draws, moved])
    log_weights = as_log_values("log_weights", log_weights, draws, scalar=True)
    return _reweighted(*summaries.about_origin(both), log_weights, summaries.as_probabilities(probabilities))


@kernel_settings()
def power_sequence(
    draws: ArrayLike,
    log_density: ArrayLike,
    *,
    alphas: ArrayLike | Sequence[float],
    probabilities: Sequence[float] = summaries.PROBABILITIES,
) -> PowerSequence:
    """The posterior when one term is raised to each of several powers, by Pareto-smoothed weights.

    A point is unreliable if its status has ``HIGH_PARETO_K`` (k above 0.7, for the weights, the mean or the
    sd), ``STRAINED_WEIGHTS`` or ``FEW_DRAWS`` (an importance ESS below 100). :func:`moment_match` can reach
    further.

    Args:
        draws: Shaped ``(chain, draw, *event)``.
        log_density: The term, shaped ``(chain, draw)``.
        alphas: A vector of powers, each at least 0.
        probabilities: Of the quantiles. Static under jit.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(4, 10_000))
        >>> print(power_sequence(x, -(x**2) / 2, alphas=[1, 4]).posterior.sd.round(1))
        [1.  0.5]
    """
    draws, origin = summaries.about_origin(draws)
    log_density = as_log_values("log_density", log_density, draws, scalar=True)
    powers = real_array("alphas", jnp.asarray(alphas) if is_traced(alphas) else alphas)
    if powers.ndim != 1 or (isinstance(powers, np.ndarray) and not ((powers >= 0) & (powers < np.inf)).all()):
        raise InputError(f"alphas must be a vector of finite numbers, each at least 0, but it is {alphas}.")
    return _power_sequence(draws, origin, log_density, powers - 1, summaries.as_probabilities(probabilities))


@partial(jit, static=("probabilities",))
def _power_sequence(
    draws: Array, origin: Array, log_density: Array, exponents: Array, probabilities: tuple[float, ...]
) -> PowerSequence:
    dtype = working_dtype(draws, log_density)

    def at(exponent: Array) -> PowerSequence:
        log_weights, k, status = power_weights(log_density.ravel(), exponent, dtype)
        status |= strain(log_weights, k)
        log_weights = nan_where(status, UNDEFINED, log_weights).reshape(log_density.shape)
        posterior = _reweighted(draws, origin, log_weights, probabilities)
        statuses = {
            name: getattr(posterior, name) | status for name in ("status", "mean_status", "sd_status")
        }
        return PowerSequence(SmoothedWeights(log_weights, k, status), replace(posterior, **statuses))

    return jax.vmap(at)(exponents)


@partial(jit, static=("probabilities",))
def _reweighted(
    draws: Array, origin: Array, log_weights: Array, probabilities: tuple[float, ...]
) -> Reweighted:
    """If there are twice as many chains as the weights have, the second half are the moved draws."""
    dtype, size = working_dtype(draws, log_weights), log_weights.size
    weights, weight_status = base_weights(log_weights, size, dtype)
    effective_share = jax.lax.stop_gradient(1 / (size * dot(weights, weights)))
    before = math.prod(draws.shape[:2]) - size
    plain = jnp.pad(jnp.full(size, 1 / size, dtype), (0, before))
    padded = jnp.pad(weights, (before, 0))
    usable = jnp.where(weight_status & int(Status.BAD_WEIGHTS), 0.0, log_weights.ravel().astype(dtype))
    shifts = padded - plain if before else weight_shift(usable - usable.max())

    def one_variable(row: tuple[Array, Array]) -> Reweighted:
        x, origin, unit, status = summaries.rescaled(row[0], plain + padded if before else plain)
        order, origin = fast_order(x), origin + row[1]
        ordered = take(x, order)
        (mean, sd), errors = with_error(partial(summaries.mean_and_sd, x[before:]), weights, len(log_weights))
        far = distances(ordered, take(plain, order), take(shifts, order))
        own = fast_order(x[before:]) if before else order
        points = summaries.quantiles(take(x[before:], own), take(weights, own), probabilities)
        distance = abs(x[before:] - mean)
        integrands = jnp.stack([distance, distance**2 / (2 * jnp.where(sd > 0, sd, 1.0))])
        unseen, tail_status = jax.vmap(unseen_tail, (0, None))(weights * integrands, effective_share)
        mean_status, sd_status = status | weight_status | tail_status
        status = mean_status | sd_status
        mean_error, sd_error = nan_where(status, Status.FEW_DRAWS, unit * safe_sqrt(errors**2 + unseen**2))
        far = far._replace(wasserstein=unit * far.wasserstein)
        values = origin + unit * mean, mean_error, unit * sd, sd_error, origin + unit * points, far
        defined = jax.tree.map(partial(nan_where, status, UNDEFINED), values)
        return Reweighted(*defined, status, mean_status, sd_status)  # type: ignore[call-arg]

    result = map_variables(one_variable, (as_rows(draws), origin.ravel().astype(dtype)), width=4)
    return jax.tree.map(lambda field: field.T.reshape(field.shape[1:] + draws.shape[2:]), result)
