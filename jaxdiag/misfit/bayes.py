"""MC_fit's prior on the parameters, and its Bayes score."""

import math
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.inputs import common_floats
from jaxdiag._core.settings import kernel_settings

RANGE_TO_SIGMA = 4.0


@kernel_settings()
def log_prior(
    parameters: Any, low: Any, high: Any, *, range_to_sigma: Any = RANGE_TO_SIGMA, covered: Any = True
) -> Float[Array, "..."]:
    """Σ log pp along the last axis, where pp is the standard normal density of (p − midpoint)/σ.

    σ is the range over ``range_to_sigma``. Ranges of no width, and parameters not ``covered``, are skipped.

    >>> print(*(f"{jnp.exp(log_prior([p], 0, 10)):.3f}" for p in (5.0, 10.0)))
    0.399 0.054
    """
    parameters, low, high, scale = common_floats(
        parameters=parameters, low=low, high=high, range_to_sigma=range_to_sigma
    )
    usable = jnp.isfinite(parameters) & jnp.isfinite(high - low) & (high >= low) & (scale > 0)
    counted = usable & (high > low) & jnp.asarray(covered, bool)
    offset, width = (
        jnp.where(counted, parameters - (low + high) / 2, 0.0),
        jnp.where(counted, high - low, 1.0),
    )
    logs = jnp.where(counted, -((offset * scale / width) ** 2 + math.log(2 * math.pi)) / 2, 0.0)
    return jnp.atleast_1d(jnp.where(usable, logs, jnp.nan)).sum(axis=-1)


@kernel_settings()
def log_bayes_score(misfit: Any, parameters: Any, low: Any, high: Any, **prior: Any) -> Float[Array, "..."]:
    """log B = −misfit + :func:`log_prior`. MC_fit prints B/Πσ, which ranks alike."""
    prior_part = log_prior(parameters, low, high, **prior)
    return prior_part - jnp.asarray(misfit).astype(prior_part.dtype)
