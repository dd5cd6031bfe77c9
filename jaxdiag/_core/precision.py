"""What rounding does to draws and log densities, and how to keep it from doing more."""

from typing import Any

import jax.numpy as jnp
import numpy as np


def relative_step(dtype: Any) -> float:
    """The spacing of a dtype's values relative to their size; 0 for integers, which are exact."""
    return float(jnp.finfo(dtype).eps) if jnp.issubdtype(dtype, jnp.floating) else 0.0


def is_constant(low: Any, high: Any, step: float) -> Any:
    """Whether a range is only rounding, like that of a computed correlation matrix's diagonal.

    The allowance stops growing at size 1. A few steps of a large value, such as a float32 date, are real.
    """
    return (high - low <= 8 * step) & (high - low <= 4 * step * abs(low) + 4 * step * abs(high))


def has_lost_precision(resolution: Any, sd: Any) -> Any:
    """Whether a log density stored in steps of ``resolution`` is too coarse to reweight by.

    Steps below 0.01 cannot move a sensitivity by more than 0.002. Larger ones average out while they
    are small beside the spread. Past 0.2, the rounding in the sums behind them alone could decide a verdict.
    """
    return (resolution > 0.2) | ((resolution > 0.01) & (resolution > sd / 4))


def to_unit_range(draws: np.ndarray, step: float) -> np.ndarray:
    """Centre and scale each (chain, draw, ...) variable in float64, ready for any other float type.

    A variable that varies only by rounding becomes exactly 0, and one with a bad draw stays non-finite.
    """
    draws = draws.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
        span = np.where(is_constant(low, high, step), np.inf, high - low)
        return (draws - typical_value(draws)) / span


def widened(draws: np.ndarray) -> np.ndarray:
    """(chain, draw, ...) draws in float64, where rounding would look like variation and so is removed."""
    wide = draws.astype(np.float64, copy=False)
    if wide is draws:
        return wide
    with np.errstate(all="ignore"):
        constant = is_constant(wide.min(axis=(0, 1)), wide.max(axis=(0, 1)), relative_step(draws.dtype))
    return np.where(constant, wide[0, 0], wide)


def typical_value(values: np.ndarray) -> np.ndarray:
    """The median of a few of the (chain, draw, ...) values: a cheap centre that one outlier cannot move."""
    pooled = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
    few = pooled[:: max(1, len(pooled) // 16)].astype(np.float64)
    ordered = np.sort(np.where(np.isfinite(few), few, 0.0), axis=0)  # several times as fast as np.median
    return (ordered[(len(few) - 1) // 2] + ordered[len(few) // 2]) / 2
