"""What an index should reach."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdiag._core.inputs import common_floats
from jaxdiag._core.settings import kernel_settings

THRESHOLD = 0.6
"""A′c, for individual, overall and model indices. It is a working rule, and not a 5% test."""
CONVERGENCE_THRESHOLD = 0.95
"""What :func:`convergence_integral` should reach."""


@kernel_settings()
def combination_threshold(n: Any) -> Float[Array, "..."]:
    """A_n = 1/√(2n), for the overall index of a combination of n. It is NaN if n is below 1.

    >>> print(combination_threshold(2))
    0.5
    """
    (n,) = common_floats(n=n)
    return jnp.where(n >= 1, 1 / jnp.sqrt(2 * jnp.maximum(n, 1)), jnp.nan)


@kernel_settings()
def member_threshold(n: Any) -> Float[Array, "..."]:
    """A′n = A_n^(1/√n): the index that each of n equal members needs for their combination to reach A_n."""
    (n,) = common_floats(n=n)
    safe = jnp.maximum(n, 1)
    return jnp.where(n >= 1, combination_threshold(safe) ** (1 / jnp.sqrt(safe)), jnp.nan)
