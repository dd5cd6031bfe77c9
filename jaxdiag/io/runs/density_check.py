"""Whether draws can have come from a density. Moment matching with another would look sound, and be wrong."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxdiag._core.errors import InputError
from jaxdiag._core.sums import BATCHES
from jaxdiag.io.runs.over_draws import over_draws

_MOST_ERRORS, _LEAST_GAP = 6.0, 0.05


def check_drawn_from(log_density: Callable[[Any], Array], draws: Any) -> None:
    """By Stein's identities: along each coordinate, the score's mean is 0 and its covariance with x is −1."""
    scores = over_draws(jax.grad(log_density, allow_int=True), draws)
    for (path, x), score in zip(jax.tree.leaves_with_path(draws), jax.tree.leaves(scores), strict=True):
        if x.dtype.kind != "f":
            continue
        x, score = (np.float64(values).reshape(-1, *values.shape[2:]) for values in (x, score))
        gaps = np.stack([score * x.std(axis=0), score * (x - x.mean(axis=0)) + 1], axis=1)
        batches = np.array([batch.mean(axis=0) for batch in np.array_split(gaps, BATCHES)])
        allowed = _LEAST_GAP + _MOST_ERRORS * batches.std(axis=0, ddof=1) / BATCHES**0.5
        if not (abs(batches.mean(axis=0)) <= allowed).all():
            raise InputError(
                f"Moment matching was not tried, since the draws{jax.tree_util.keystr(path)} do not fit "
                "the log density. Give log_density=, with every term and the Jacobian, on a space with no "
                "bounds."
            )
