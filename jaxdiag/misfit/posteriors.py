"""The posterior of one or two parameters under wChi, by quadrature."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import for_many_calls
from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import real_array
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import UNDEFINED, Status, flag, nan_where
from jaxdiag.misfit.problems import Problem, not_differentiable
from jaxdiag.misfit.quadrature import adapt, relative, widths

_LARGEST_CHANGE = 0.05  # in sds, of the mean or sd, when every other point is left out


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Posterior:
    """Weighted points, and their moments."""

    points: Float[Array, "point parameter"]
    weights: Float[Array, " point"]
    """They sum to 1."""
    log_prior: Float[Array, " point"]
    log_likelihood: Float[Array, " point"]
    mean: Float[Array, " parameter"]
    covariance: Float[Array, "parameter parameter"]
    status: Int[Array, ""]

    @property
    @kernel_settings()
    def sd(self) -> Float[Array, " parameter"]:
        return jnp.sqrt(jnp.diag(self.covariance))

    def quantile(self, probability: Any) -> Float[Array, "... parameter"]:
        """Of each parameter's marginal."""
        return _quantile(
            self.points, self.weights, real_array("probability", probability).astype(self.weights.dtype)
        )

    @kernel_settings()
    def draws(self, key: Array, shape: tuple[int, int] = (4, 1000)) -> tuple[Array, Array, Array]:
        """Independent picks of the points, shaped ``(chain, draw, ...)``, with log prior and likelihood."""
        picks = jax.random.choice(key, len(self.weights), shape, p=self.weights)
        parameters, log_prior, log_likelihood = (
            nan_where(self.status, UNDEFINED, x[picks])
            for x in (self.points, self.log_prior, self.log_likelihood)
        )
        return parameters, log_prior, log_likelihood


@jit
@partial(jax.vmap, in_axes=(1, None, None), out_axes=-1)
def _quantile(values: Array, weights: Array, probability: Array) -> Array:
    order = values.argsort()
    values, held = values[order], jnp.pad(jnp.cumsum(weights[order]), (1, 0))
    # A value that many points share has half of their weight below it.
    below = (
        held[jnp.searchsorted(values, values)] + held[jnp.searchsorted(values, values, side="right")]
    ) / 2
    return jnp.where(jnp.isnan(held[-1]), jnp.nan, jnp.interp(probability, below, values))


@kernel_settings()
def posterior(problem: Problem, modes: Any, *, points: int = 96) -> Posterior:
    """Integrate the likelihood times the Bayes score's prior over the ranges.

    ``modes`` are the known minima, such as ``fit(...).parameters``, which are too narrow to be found by
    chance. Each axis gets ``points`` more, and the second's move anew for each point of the first, so that
    a thin, slanting ridge is followed. For more parameters, give ``problem.log_density`` to a sampler.
    """
    problem.require_likelihood("A posterior")
    if len(problem.low) > 2:
        raise InputError(
            f"Quadrature takes one or two parameters, not {len(problem.low)}. Give problem.log_density to "
            "BlackJAX."
        )
    if points < 16:
        raise InputError(f"points must be at least 16, but it is {points}.")
    modes = problem.checked("modes", real_array("modes", modes).reshape(-1, *np.shape(modes)[-1:]), 2)
    return _posterior(problem, modes, points)


@partial(jit, static=("count",), effort=for_many_calls)
def _posterior(problem: Problem, modes: Array, count: int) -> Posterior:
    problem, modes = not_differentiable((problem, modes), "A posterior")
    shares, log_prior, log_likelihood = _adapted(
        problem, jnp.clip(jnp.nan_to_num(problem.shares(modes)), 0, 1), count
    )
    logs = not_differentiable(log_prior + log_likelihood, "A posterior")  # in what the model closes over
    weights, mean, covariance = _moments(shares, logs)
    every_other = (slice(None, None, 2),) * logs.ndim
    _, rough_mean, rough_covariance = _moments(shares[every_other], logs[every_other])
    sd = jnp.sqrt(jnp.diag(covariance))
    change = jnp.maximum(abs(rough_mean - mean), abs(jnp.sqrt(jnp.diag(rough_covariance)) - sd))
    is_resolved = (change < _LARGEST_CHANGE * sd).all() & (weights.max() < 0.1)
    is_defined = jnp.isfinite(logs.max())
    status = jnp.where(is_defined, flag(~is_resolved, Status.POOR_GRID), int(Status.BAD_DISTRIBUTION))
    width = problem.high - problem.low
    return Posterior(
        points=problem.at(shares).reshape(-1, len(width)),
        weights=nan_where(status, UNDEFINED, weights),
        log_prior=log_prior.ravel(),
        log_likelihood=log_likelihood.ravel(),
        mean=nan_where(status, UNDEFINED, problem.at(mean)),
        covariance=nan_where(status, UNDEFINED, covariance * width * width[:, None]),
        status=status,
    )


def _adapted(problem: Problem, seeds: Array, count: int) -> tuple[Array, Array, Array]:
    """Points as shares of the ranges, with an axis for each parameter, and their log prior and likelihood."""

    def along_last(before: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        def evaluate(last: Array) -> tuple[Array, tuple[Array, Array, Array]]:
            shares = jnp.column_stack([jnp.broadcast_to(before, (len(last), len(before))), last])
            prior, likelihood = (
                jax.vmap(f)(problem.at(shares)) for f in (problem.log_prior, problem.log_likelihood)
            )
            return prior + likelihood, (shares, prior, likelihood)

        places, logs, found = adapt(evaluate, seeds[:, -1], count)
        return jax.nn.logsumexp(logs + jnp.log(widths(places, logs))), found

    if seeds.shape[1] == 1:
        return along_last(seeds[0, :0])[1]
    each = jax.vmap(along_last) if jax.default_backend() != "cpu" else partial(jax.lax.map, along_last)
    return adapt(lambda first: each(first[:, None]), seeds[:, 0], count)[2]


def _moments(shares: Array, logs: Array) -> tuple[Array, Array, Array]:
    area = widths(shares[..., -1], logs)
    if logs.ndim == 2:
        area *= widths(shares[:, 0, 0], jax.nn.logsumexp(logs + jnp.log(area), axis=1))[:, None]
    weights, points = (relative(logs) * area).ravel(), shares.reshape(-1, logs.ndim)
    weights /= weights.sum()
    centre = points[weights.argmax()]  # so that float32 keeps the mean of a narrow posterior
    mean = centre + (weights[:, None] * (points - centre)).sum(axis=0)
    offsets = points - mean
    return weights, mean, (weights[:, None, None] * offsets[:, None] * offsets[:, :, None]).sum(axis=0)
