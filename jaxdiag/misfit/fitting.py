"""Fits from many starts, and refits to perturbed observations."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxdiag._core.blocks import padded_blocks
from jaxdiag._core.compiled import is_being_traced, jit
from jaxdiag._core.effort import for_few_calls, for_many_calls
from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import is_traced
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import UNDEFINED, Status, flag, nan_where
from jaxdiag._core.threads import in_threads
from jaxdiag.misfit import descent
from jaxdiag.misfit.observations import Observed
from jaxdiag.misfit.problems import Problem, differentiation_for, not_differentiable, objective_and_misfit
from jaxdiag.misfit.terms import Misfit

_BLOCK = 32
_LARGEST_PERTURBATION = 0.9  # so that no amount turns negative


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fits:
    """Where each start or refit ended."""

    parameters: Float[Array, "fit parameter"]
    misfit: Misfit
    log_bayes_score: Float[Array, " fit"]
    rank: Float[Array, " fit"]
    """Lower is better. It is +inf for a fit that cannot be the answer."""
    status: Int[Array, " fit"]

    @property
    @partial(jit, effort=for_few_calls)
    def best(self) -> "Fits":
        """The one that ranks first. If none may be the answer, its parameters are NaN."""
        best = jax.tree.map(lambda leaf: leaf[self.rank.argmin()], self)
        return replace(best, parameters=jnp.where(best.rank < jnp.inf, best.parameters, jnp.nan))


@kernel_settings()
def spread_starts(key: Array, problem: Problem, count: int) -> Float[Array, "count parameter"]:
    """A Latin hypercube: each range is cut into ``count`` parts, and has one start in each."""
    shape, (order_key, place_key) = (count, len(problem.low)), jax.random.split(key)
    parts = jax.random.uniform(order_key, shape).argsort(axis=0).astype(problem.low.dtype)
    return problem.at((parts + jax.random.uniform(place_key, shape, problem.low.dtype)) / count)


@kernel_settings()
def fit(
    problem: Problem,
    starts: Any,
    *,
    bayes: str | None = None,
    steps: int = 200,
    first_step: float = 0.05,
    optimiser: optax.GradientTransformation | None = None,
) -> Fits:
    """Minimise the misfit from starts shaped ``(start, parameter)``, all in one batch.

    Adam, or your optax ``optimiser``, takes ``steps`` in shares of the ranges, and Newton's method finishes.
    With ``bayes="rank"`` the Bayes score chooses among the minima, as in MC_fit. With ``"objective"``,
    which needs wChi, the score itself is maximised.

    >>> from jaxdiag.misfit import observe_values, problem
    >>> square = problem(lambda p: p**2, observe_values([9.0]), [0], [10])
    >>> print(f"{fit(square, [[1.0], [8.0]]).best.parameters[0]:.3f}")
    3.000
    """
    problem.check_bayes(bayes)
    starts = problem.checked("starts", starts, 2)
    tolerance = max(1e-12, 100 * float(jnp.finfo(starts.dtype).eps))
    copies = _repeated(problem.observed, len(starts))
    fits = _in_blocks(
        problem, copies, starts, descent.Plan(steps, first_step, 100, tolerance), bayes, optimiser
    )
    if bayes != "rank":
        return fits
    # Only minima are ranked by the score, or a start that stopped short near the centre would win.
    settled = (fits.status & int(Status.NOT_CONVERGED) == 0) & (fits.rank < jnp.inf)
    return replace(fits, rank=jnp.where(settled | ~settled.any(), fits.rank, jnp.inf))


@partial(jit, static=("count",), effort=for_few_calls)
def _repeated(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), tree)


def _in_blocks(problem: Problem, copies: Observed, starts: Array, *how: Any) -> Fits:
    """On a CPU, blocks of one size stay in the cache, stop when their own fits do, and are compiled once."""
    problem, copies, starts = not_differentiable((problem, copies, starts), "A fit")
    if is_being_traced() or jax.default_backend() != "cpu":
        return _batch(problem, copies, starts, *how)
    rows = padded_blocks(np.arange(len(starts)), _BLOCK)
    inputs = jax.device_get((copies, starts))
    blocks = in_threads(lambda block: _batch(problem, *jax.tree.map(itemgetter(block), inputs), *how), rows)
    return jax.device_put(jax.tree.map(lambda *parts: np.concatenate(parts)[: len(starts)], *blocks))


@partial(jit, static=("bayes", "optimiser"), effort=for_many_calls)
def _batch(
    problem: Problem, copies: Observed, starts: Array, plan: descent.Plan, bayes: str | None, optimiser: Any
) -> Fits:
    def one(observed: Observed, start: Array) -> Fits:
        return _from_one_start(replace(problem, observed=observed), start, plan, bayes, optimiser)

    return jax.vmap(one)(copies, starts)


def _from_one_start(
    problem: Problem, start: Array, plan: descent.Plan, bayes: str | None, optimiser: Any
) -> Fits:
    first = jnp.clip(problem.shares(start), 0, 1)

    def point_at(shares: Array) -> descent.Point:
        value, misfit = objective_and_misfit(problem, problem.at(shares), bayes)
        return descent.Point(shares, value, problem.admits(misfit.status), misfit)

    objective = descent.Objective(point_at, differentiation_for(problem))
    optimiser = optimiser or descent.adam(plan, first.dtype)
    point, is_strict = descent.descend(objective, first, optimiser, plan.steps)
    point, converged = descent.polish(objective, point, is_strict, plan.rounds, plan.tolerance)
    point = not_differentiable(point, "A fit")  # in what the model closes over
    parameters, misfit = problem.at(point.place), point.found
    status = misfit.status | flag(~converged, Status.NOT_CONVERGED) | problem.bound_status(point.place)
    log_score = problem.log_prior(parameters) - misfit.total
    rank = -log_score if bayes else misfit.total
    rank = jnp.where(problem.admits(status) & ~jnp.isnan(rank), rank, jnp.inf)
    return Fits(nan_where(status, UNDEFINED, parameters), misfit, log_score, rank, status)


@jit
def perturb(key: Array, observed: Observed) -> Observed:
    """Each value times 1 + e·U(−1, 1), as in MC_fit. Scoring renormalises them."""

    def shaken(key: Array, values: Array, error: Any) -> Array:
        size = error if observed.is_plain else jnp.minimum(error, _LARGEST_PERTURBATION)
        noise = jax.random.uniform(key, values.shape, values.dtype, -1, 1)
        return jnp.where(values != 0, values * (1 + size * noise), 0.0)

    composition_key, mode_key = jax.random.split(key)
    return replace(
        observed,
        composition=shaken(composition_key, observed.composition, observed.error),
        mode=None if observed.mode is None else shaken(mode_key, observed.mode, observed.mode_error),
    )


@partial(jit, static=("count",), effort=for_few_calls)
def _perturbed_copies(key: Array, observed: Observed, count: int) -> Observed:
    return jax.vmap(perturb, (0, None))(jax.random.split(key, count), observed)


@kernel_settings()
def refit(
    key: Array,
    problem: Problem,
    parameters: Any,
    count: int = 1000,
    *,
    bayes: str | None = None,
    steps: int = 60,
    first_step: float = 0.02,
) -> Fits:
    """Fit ``count`` perturbed copies of the observations, each from the best fit's ``parameters``.

    Give several rival minima, shaped ``(minimum, parameter)``, to let each copy choose among them.
    Their spread is analytical precision, and not accuracy. Copy i is ``perturb(split(key, count)[i], ...)``.
    """
    problem.check_bayes(bayes)
    if count < 1:
        raise InputError(f"count must be at least 1, but it is {count}.")
    minima = problem.checked("parameters", parameters, 2 if np.ndim(parameters) > 1 else 1)
    copies = _perturbed_copies(key, problem.observed, count)
    plan = descent.Plan(steps, first_step, 30, 1e-5)
    each = (minima if is_traced(minima) else np.asarray(minima)).reshape(-1, minima.shape[-1])
    tries = (_in_blocks(problem, copies, _repeated(start, count), plan, bayes, None) for start in each)
    return reduce(_better, tries)


@partial(jit, effort=for_few_calls)
@jax.vmap
def _better(old: Fits, new: Fits) -> Fits:
    return jax.tree.map(partial(jnp.where, new.rank < old.rank), new, old)
