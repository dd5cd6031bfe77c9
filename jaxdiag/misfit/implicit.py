"""The derivative of a best fit in the observations."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import for_few_calls
from jaxdiag._core.status import UNDEFINED, Status, flag, nan_where
from jaxdiag.misfit.problems import Problem, differentiation_for, objective_and_misfit
from jaxdiag.misfit.terms import Misfit


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Influence:
    """The derivative of each fitted parameter in each observation, as it was given."""

    composition: Float[Array, "parameter ... phase component"]
    """For plain values, it has no component axis."""
    mode: Float[Array, "parameter ... phase"] | None
    status: Int[Array, ""]


def influence(problem: Problem, parameters: Any, *, bayes: str | None = None) -> Influence:
    """How a best fit moves with each observation, by implicit differentiation, with relative errors held.

    At a kink, such as a grid line, on a bound or away from a minimum there is no derivative.
    """
    problem.check_bayes(bayes)
    return _influence(problem, problem.checked("parameters", parameters, 1), bayes)


@partial(jit, static=("bayes",), effort=for_few_calls)
def _influence(problem: Problem, parameters: Array, bayes: str | None) -> Influence:
    shares, observed, width = problem.shares(parameters), problem.observed, problem.high - problem.low

    def value(shares: Array, amounts: tuple[Array, Array | None]) -> tuple[Array, Misfit]:
        changed = replace(problem, observed=replace(observed, composition=amounts[0], mode=amounts[1]))
        return objective_and_misfit(changed, changed.at(shares), bayes)

    def slopes(shares: Array) -> tuple[Any, tuple[Array, Misfit]]:
        amounts = observed.composition, observed.mode
        slope, misfit = differentiation_for(problem)(value, has_aux=True)(shares, amounts)
        return (slope, jax.grad(value, 1, has_aux=True)(shares, amounts)[0]), (slope, misfit)

    identity = jnp.eye(len(shares), dtype=shares.dtype)
    along = jax.vmap(lambda step: jax.jvp(slopes, (shares,), (step,), has_aux=True)[1:], out_axes=(0, None))
    (curvature, mixed), (slope, misfit) = along(identity)
    curvature = jnp.where((width > 0) & (width > 0)[:, None], curvature, identity)
    inverse, is_strict = _inverse(curvature)
    # At a kink the slope is not zero on either side, so Newton's step is not either.
    is_flat = abs((inverse * slope).sum(axis=1)).max() < 10 * jnp.finfo(shares.dtype).eps ** 0.5
    status = misfit.status | problem.bound_status(shares)
    status |= flag(~(is_strict & is_flat) | (status & int(Status.ON_BOUND) != 0), Status.NO_DERIVATIVE)

    def solved(pull: Array) -> Array:
        return nan_where(
            status, UNDEFINED, -jnp.tensordot(width[:, None] * inverse, pull, 1, precision="highest")
        )

    composition, mode = jax.tree.map(solved, mixed)
    return Influence(composition[..., 0] if observed.is_plain else composition, mode, status)


def _inverse(curvature: Array) -> tuple[Array, Array]:
    """Of a symmetric matrix, and whether it is clearly positive definite, whatever its rows' scales."""
    scale = jnp.sqrt(jnp.diag(curvature))
    scales = scale * scale[:, None]
    is_strict = jnp.linalg.eigvalsh(curvature / scales)[0] > 100 * jnp.finfo(curvature.dtype).eps
    return jnp.linalg.inv(curvature / scales) / scales, is_strict
