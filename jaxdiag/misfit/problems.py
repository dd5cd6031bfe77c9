"""A forward model with its observations and the ranges of its parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxdiag._core.compiled import jit
from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import common_floats, is_traced, real_array
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import UNDEFINED, Status, flag
from jaxdiag.misfit import bayes
from jaxdiag.misfit.observations import Observed
from jaxdiag.misfit.terms import Misfit, Scoring, score

Parameters = Float[Array, " parameter"]
_NEAR_BOUND = 1e-6


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """Made by :func:`problem`. Its methods take one vector of parameters."""

    forward: Callable[[Array], Any]
    observed: Observed
    low: Parameters
    high: Parameters
    scoring: Scoring
    range_to_sigma: Float[Array, ""]
    covered: Bool[Array, " parameter"]
    allow_missing: bool = field(metadata={"static": True})
    forward_mode: bool = field(default=False, metadata={"static": True})
    """Whether to differentiate in forward mode, which compiles faster if the parameters are few."""

    @jit  # so that the model is traced once, however often a fit calls it
    def misfit(self, parameters: Parameters) -> Misfit:
        """Summed over assemblages or experiments."""
        return score(self.observed, self.forward(jnp.asarray(parameters, self.low.dtype)), self.scoring).sum()

    def log_prior(self, parameters: Parameters) -> Float[Array, ""]:
        parameters = jnp.asarray(parameters, self.low.dtype)
        return bayes.log_prior(
            parameters, self.low, self.high, range_to_sigma=self.range_to_sigma, covered=self.covered
        )

    def objective(self, parameters: Parameters, bayes: str | None) -> tuple[Array, Array]:
        """What a fit minimises, and its status."""
        value, misfit = objective_and_misfit(self, parameters, bayes)
        return value, misfit.status

    @kernel_settings()
    def log_likelihood(self, parameters: Parameters) -> Float[Array, ""]:
        """Normal, with errors of one sd: half the wChi terms, and the two penalties whole.

        It is −inf where the model fails, or misses a phase that it may not.
        """
        self.require_likelihood("A likelihood")
        misfit = self.misfit(parameters)
        value = -(misfit.missed + misfit.extraneous + (misfit.composition + misfit.mode) / 2)
        unusable = misfit.status & int(UNDEFINED & ~Status.BAD_PREDICTION) != 0
        return jnp.where(self.admits(misfit.status) | unusable, value, -jnp.inf)

    @kernel_settings()
    def constrain(self, logits: Parameters) -> Parameters:
        return self.at(jax.nn.sigmoid(logits))

    @kernel_settings()
    def unconstrain(self, parameters: Parameters) -> Parameters:
        return jax.scipy.special.logit(jnp.clip(self.shares(parameters), 1e-6, 1 - 1e-6))

    @kernel_settings()
    def log_density(self, logits: Parameters) -> Float[Array, ""]:
        """The log posterior of the unconstrained parameters, for a sampler such as BlackJAX's."""
        parameters = self.constrain(logits)
        log_jacobian = (jax.nn.log_sigmoid(logits) + jax.nn.log_sigmoid(-logits)).sum()
        return self.log_likelihood(parameters) + self.log_prior(parameters) + log_jacobian

    @kernel_settings()
    def at(self, shares: Array) -> Array:
        """The parameters at these shares of their ranges. From the nearer end, so that both are exact."""
        width = self.high - self.low
        return jnp.where(shares < 0.5, self.low + shares * width, self.high - (1 - shares) * width)

    @kernel_settings()
    def shares(self, parameters: Any) -> Array:
        width = self.high - self.low
        offset = jnp.asarray(parameters, self.low.dtype) - self.low
        return jnp.where(width > 0, offset / jnp.where(width > 0, width, 1.0), 0.5)

    def admits(self, status: Array) -> Bool[Array, "..."]:
        """Whether a point with this status may be the answer."""
        return status & int(UNDEFINED if self.allow_missing else UNDEFINED | Status.MISSED_PHASE) == 0

    def bound_status(self, shares: Array) -> Array:
        at_an_end = (jnp.minimum(shares, 1 - shares) < _NEAR_BOUND) & (self.high > self.low)
        return flag(at_an_end.any(), Status.ON_BOUND)

    @kernel_settings()
    def checked(self, name: str, parameters: Any, ndim: int) -> Array:
        array = real_array(name, parameters)
        if array.ndim != ndim or array.shape[-1] != len(self.low) or not array.size:
            wanted = f"(count, {len(self.low)})" if ndim == 2 else f"({len(self.low)},)"
            raise InputError(f"{name} must be shaped {wanted}, but the shape is {array.shape}.")
        return jnp.asarray(array, self.low.dtype)

    def check_bayes(self, bayes: str | None) -> None:
        if bayes not in (None, "rank", "objective"):
            raise InputError(f"bayes must be None, 'rank' or 'objective', but it is {bayes!r}.")
        if bayes == "objective":
            self.require_likelihood("The Bayes score as the objective")

    @property
    def is_likelihood(self) -> bool:
        has_modes = self.observed.mode is not None
        return self.scoring.composition_form == "wChi" and (self.scoring.mode_form == "wChi" or not has_modes)

    def require_likelihood(self, what: str) -> None:
        if not self.is_likelihood:
            raise InputError(
                f"{what} needs the wChi form for compositions and modes. Under Chi or LSQ, exp(−misfit) is "
                "nearly flat, so the answer would be the prior's centre."
            )


def differentiation_for(problem: Problem) -> Callable[..., Any]:
    """A function that does as ``jax.grad`` does."""
    return jax.jacfwd if problem.forward_mode else jax.grad


@kernel_settings()
def objective_and_misfit(problem: Problem, parameters: Parameters, bayes: str | None) -> tuple[Array, Misfit]:
    misfit = problem.misfit(parameters)
    return misfit.total - (problem.log_prior(parameters) if bayes == "objective" else 0), misfit


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def not_differentiable(inputs: Any, what: str) -> Any:
    """The inputs, unchanged. Differentiating a search's steps would give a wrong number, so it is refused."""
    return inputs


@not_differentiable.defjvp
def _refuse_derivative(what: str, *_: Any) -> Any:
    raise InputError(
        f"{what} cannot be differentiated through. jd.misfit.influence gives a best fit's derivatives."
    )


@kernel_settings()
def problem(
    forward: Callable[[Array], Any],
    observed: Observed,
    low: Any,
    high: Any,
    *,
    scoring: Scoring | None = None,
    range_to_sigma: Any = bayes.RANGE_TO_SIGMA,
    covered: Any = True,
    allow_missing: bool = False,
) -> Problem:
    """``forward`` maps a vector of parameters, each from ``low`` to ``high``, to a prediction.

    A range of no width fixes its parameter. The prior is normal on those ``covered``, and flat on the
    rest. Give a model's large arrays through ``jax.tree_util.Partial``, so that they are not compiled in.
    """
    low, high = (jnp.asarray(x, observed.composition.dtype) for x in common_floats(low=low, high=high))
    if low.ndim != 1 or low.shape != high.shape or not low.size or np.shape(covered) not in ((), low.shape):
        raise InputError(
            "low, high and covered must each have one value for each parameter, but their shapes are "
            f"{low.shape}, {high.shape} and {np.shape(covered)}."
        )
    if (
        not is_traced(low, high)
        and not (np.isfinite(width := np.asarray(high) - np.asarray(low)) & (width >= 0)).all()
    ):
        raise InputError(f"Each range must be finite, with low at most high, but they are {low} to {high}.")
    forward = forward if isinstance(forward, jax.tree_util.Partial) else jax.tree_util.Partial(forward)
    scale, mask = (
        jnp.asarray(range_to_sigma, low.dtype),
        jnp.broadcast_to(jnp.asarray(covered, bool), low.shape),
    )
    return Problem(forward, observed, low, high, scoring or Scoring(), scale, mask, allow_missing)
