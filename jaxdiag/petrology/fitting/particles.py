"""The posterior of a stack, which has too many axes for quadrature, by sequential Monte Carlo.

Particles start all over the phases' field, and the posterior's power rises from 0 to 1. That finds a plateau,
such as that of water beyond saturation, as well as a narrow peak.
"""

from functools import partial
from typing import Any

import jax
import numpy as np

from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import for_many_calls
from jaxdiag._core.status import Status
from jaxdiag.misfit import Posterior, Problem

_PARTICLES = 4096
_MOVES, _LAST_MOVES = 8, 30
_MOST_STAGES = 200
_NEAR_PEAK = 3.0  # in log density: some particle should come this near to the best fit's


def posterior(problem: Problem, field: np.ndarray, best: np.ndarray, seed: int) -> Posterior:
    """``field`` has points that are spread over all the conditions that may be the answer."""
    rng = np.random.default_rng(seed)
    points = field[rng.integers(len(field), size=_PARTICLES)]
    power = 0.0
    for _ in range(_MOST_STAGES):
        points, logs = _moved(problem, points, power, _MOVES if power < 1 else _LAST_MOVES, rng)
        if power == 1:
            break
        rise = _largest_rise(logs, 1 - power)
        weights = np.exp(rise * (logs - logs.max()))
        points = points[rng.choice(_PARTICLES, _PARTICLES, p=weights / weights.sum())]
        power = 1.0 if rise == 1 - power else power + rise

    log_prior, log_likelihood = jax.device_get(_log_terms(problem, points))
    peak = _log_density(problem, np.tile(best, (_PARTICLES, 1)))[0]
    is_resolved = power == 1 and logs.max() > peak - _NEAR_PEAK
    fields: dict[str, Any] = {
        "points": points,
        "weights": np.full(_PARTICLES, 1 / _PARTICLES),
        "log_prior": log_prior,
        "log_likelihood": log_likelihood,
        "mean": points.mean(axis=0),
        "covariance": np.cov((points - best).T),
        "status": np.int32(Status.OK if is_resolved else Status.POOR_GRID),
    }
    return Posterior(**fields)


def _largest_rise(logs: np.ndarray, most: float) -> float:
    """The rise in power that leaves half of the particles effective."""

    from scipy import optimize  # it is slow to import, and only a stack needs it

    def excess(rise: float) -> float:
        weights = np.exp(rise * (logs - logs.max()))
        return weights.sum() ** 2 / (weights @ weights) - len(logs) / 2

    return most if excess(most) >= 0 else optimize.brentq(excess, 0, most, xtol=1e-300, rtol=1e-3)


def _moved(
    problem: Problem, points: np.ndarray, power: float, moves: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Metropolis steps along the differences between particles, which have the posterior's own shape."""
    pool, logs = points, _log_density(problem, points)
    for _ in range(moves):
        one, other = pool[rng.integers(_PARTICLES, size=(2, _PARTICLES))]
        proposed = points + (one - other) * 10 ** rng.uniform(-1.5, 0, (_PARTICLES, 1))
        new_logs = _log_density(problem, proposed)
        is_allowed = np.isfinite(new_logs)
        gain = power * (np.where(is_allowed, new_logs, logs) - logs)
        accepted = is_allowed & (-rng.exponential(size=_PARTICLES) < gain)
        points, logs = np.where(accepted[:, None], proposed, points), np.where(accepted, new_logs, logs)
    return points, logs


def _log_density(problem: Problem, points: np.ndarray) -> np.ndarray:
    is_within = ((points >= np.asarray(problem.low)) & (points <= np.asarray(problem.high))).all(axis=1)
    return np.where(is_within, np.add(*jax.device_get(_log_terms(problem, points))), -np.inf)


@partial(jit, effort=for_many_calls)
def _log_terms(problem: Problem, points: Any) -> tuple[Any, Any]:
    return jax.vmap(problem.log_prior)(points), jax.vmap(problem.log_likelihood)(points)
