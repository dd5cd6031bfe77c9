"""How a kernel reports a bad value, since it cannot raise under jit."""

import enum

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int


class Status(enum.IntFlag):
    """The bits of a result's ``status``. Zero is a clean result; ``Status(int(code))`` names any other."""

    OK = 0
    CONSTANT = 1
    """The variable does not vary beyond rounding. The result is NaN."""
    NON_FINITE_DRAWS = 2
    """A draw is NaN or infinite. The result is NaN."""
    NON_FINITE_DENSITY = 4
    """A log density is NaN or infinite. The result is NaN."""
    LOST_PRECISION = 8
    """The log density is so large that its dtype has rounded its variation away. The result is NaN."""
    BAD_WEIGHTS = 16
    """A log weight is NaN or +inf, or every weight is zero. The result is NaN."""
    FEW_DRAWS = 32
    """There are too few draws to estimate the noise, which is NaN."""
    HIGH_PARETO_K = 64
    """Pareto k is above 0.7, so the reweighted result is unreliable."""
    NO_TAIL = 128
    """The largest weights are too few or tied, so they are not smoothed and Pareto k is NaN."""


UNDEFINED = (
    Status.CONSTANT
    | Status.NON_FINITE_DRAWS
    | Status.NON_FINITE_DENSITY
    | Status.LOST_PRECISION
    | Status.BAD_WEIGHTS
)


def flag(condition: ArrayLike, bit: Status) -> Int[Array, "..."]:
    """``bit`` where the condition holds, and 0 elsewhere."""
    return jnp.where(condition, jnp.int32(bit), jnp.int32(0))


def nan_where(status: Array, bits: Status, value: Array) -> Array:
    """Blank the elements whose status has any of ``bits``."""
    return jnp.where(status & int(bits) != 0, jnp.nan, value)
