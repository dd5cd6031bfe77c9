"""The exact power-scaling sensitivity."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxdiag._core.blocks import map_pooled
from jaxdiag._core.compiled import jit
from jaxdiag._core.inputs import (
    as_draws,
    as_rows,
    as_terms_and_weights,
    clean_log_weights,
    clean_variable,
    fill_ignored,
    working_dtype,
)
from jaxdiag._core.status import UNDEFINED, Status, flag, nan_where
from jaxdiag._core.sums import safe_sqrt
from jaxdiag.sensitivity.divergence import Divergence, curvature, jensen_shannon
from jaxdiag.sensitivity.jackknife import base_weights
from jaxdiag.sensitivity.noise import chance_variance
from jaxdiag.sensitivity.squared_slope import squared_slope
from jaxdiag.sensitivity.terms import centre_term


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sensitivity:
    """The result of :func:`power_scaling`. Each field is shaped ``(*event, *terms)``."""

    value: Float[Array, "..."]
    """The distance that the posterior moves per unit of log2 α."""
    noise: Float[Array, "..."]
    """The root mean square of ``value`` if the variable did not depend on the term."""
    status: Int[Array, "..."]
    """Bits of :class:`jaxdiag.Status`; 0 is clean."""


def power_scaling(
    draws: ArrayLike,
    log_density: ArrayLike,
    *,
    log_weights: ArrayLike | None = None,
    divergence: Divergence = jensen_shannon,
) -> Sensitivity:
    """How fast each variable's posterior moves when each term of the density is raised to a power α.

    The value is the slope in t = log2 α of the distance d between the posterior and the scaled posterior
    (Kallioinen, Paananen, Bürkner and Vehtari, arXiv:2107.14054). d has a kink at t = 0, so the slope
    is taken as sqrt(½ ∂²d²/∂t²), by autodiff and with no step size.

    Args:
        draws: Shaped ``(chain, draw, *event)``, of any real dtype.
        log_density: Shaped ``(chain, draw, *terms)``. Each term is scaled alone, so sum pointwise values.
        log_weights: Unnormalised log weights, shaped ``(chain, draw)``. A draw at −inf is ignored.
        divergence: The pointwise divergence that defines d. Static under jit.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(4, 1000))
        >>> result = power_scaling(x, -(x**2) / 2)  # a prior that no data has updated
        >>> print(f"{result.value:.2f} ± {result.noise:.2f}")
        0.09 ± 0.00
    """
    draws = as_draws(fill_ignored(draws, log_weights))
    log_density, log_weights = as_terms_and_weights(log_density, log_weights, draws)
    return _power_scaling(draws, log_density, log_weights, divergence)


@partial(jit, static=("divergence",))
def _power_scaling(
    draws: Array, log_density: Array, log_weights: Array | None, divergence: Divergence
) -> Sensitivity:
    dtype = working_dtype(draws, log_density, log_weights)
    chains, length = draws.shape[:2]
    weighted = log_weights is not None
    base = jnp.zeros(chains * length, dtype) if log_weights is None else log_weights.ravel().astype(dtype)
    base, (weights, weight_status) = clean_log_weights(base)[0], base_weights(log_weights, base.size, dtype)
    # |shift|, as in the Kolmogorov–Smirnov and Wasserstein distances, has no curvature and would read as 0.
    bend = curvature(divergence, jnp.array(0.5, dtype))
    weight_status |= flag(~(jnp.isfinite(bend) & (bend > 0)), Status.NO_DERIVATIVE)

    terms, term_status = jax.vmap(centre_term, (0, None))(as_rows(log_density), weights)
    slopes = jax.vmap(_weight_slope, (None, 0))(base, terms)

    def one_variable(x: Array) -> Sensitivity:
        x, status = clean_variable(x, dtype, base > -jnp.inf if weighted else None)
        squared, inflation = squared_slope(x, weights if weighted else None, slopes, divergence)
        noise = safe_sqrt(inflation * chance_variance(x, weights, slopes, chains))
        status = status | term_status | weight_status
        value = nan_where(status, UNDEFINED, safe_sqrt(squared))
        return Sensitivity(value, nan_where(status, UNDEFINED | Status.FEW_DRAWS, noise), status)

    result = map_pooled(one_variable, draws, width=2)
    return jax.tree.map(lambda field: field.reshape(draws.shape[2:] + log_density.shape[2:]), result)


def _weight_slope(base: Float[Array, " n"], term: Float[Array, " n"]) -> Float[Array, " n"]:
    """The derivative of the normalised weights in t = log2 α, at α = 1."""

    def weights(t: Array) -> Array:
        return jax.nn.softmax(base + (jnp.exp2(t) - 1) * term)

    return jax.jvp(weights, (jnp.zeros((), term.dtype),), (jnp.ones((), term.dtype),))[1]
