"""A log density as a function of a vector, fitted to its saved values."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

_DRAWS_FOR_EACH_FEATURE = 4
_MOST_FEATURES = 1000
_SMALL_VECTOR = 6
_NUDGE = 1e-4


@dataclass(frozen=True)
class Surface:
    """A least-squares fit in features of the vector, which are standardised for conditioning."""

    centre: np.ndarray
    unit: np.ndarray
    positive: np.ndarray
    gaussian: bool
    weights: np.ndarray
    residual: float
    """The sd of what the fit leaves, in nats."""

    def radial_slopes(self, x: np.ndarray) -> np.ndarray:
        """x·∇ of the density, at each row of x."""
        far, near = (
            _features(x * factor, self.centre, self.unit, self.positive, self.gaussian) @ self.weights
            for factor in (1 + _NUDGE, 1 - _NUDGE)
        )
        return (far - near) / (2 * _NUDGE)


def fit_surface(x: np.ndarray, density: np.ndarray, *, gaussian: bool = False) -> Surface | None:
    """None if the vector is too long for so few draws. Unless ``gaussian``, other families fit too."""
    x = x.astype(np.float64)
    frame = (*_standardising(x), (x > 0).all(axis=0), gaussian)
    if (rows := _enough_rows(x, _features(x[:1], *frame).size)) is None:
        return None
    features, target = _features(x[rows], *frame), density[rows].astype(np.float64)
    weights = _least_squares(features, target)
    return Surface(*frame, weights, _residual_sd(target - features @ weights, len(weights)))


def fit_scaled_gaussians(
    x: np.ndarray, density: np.ndarray, log_scales: list[np.ndarray]
) -> list[tuple[float, float]]:
    """Asks, of each of many scales, whether a density is Gaussian with that scale and a fixed mean and shape.

    If so, it is c − n log s − q(x) / s², with q quadratic. Times s², that is linear in c, n and q. For each
    scale, this gives the share of the sd that the fit leaves, and n: the vector's free elements.
    """
    x = x.astype(np.float64)
    frame = (*_standardising(x), np.zeros(x.shape[1], bool), True)
    if (rows := _enough_rows(x, _features(x[:1], *frame).size)) is None:
        return [(math.inf, 0.0)] * len(log_scales)
    quadratics, density = _features(x[rows], *frame), density[rows].astype(np.float64)
    logs = np.stack([each[rows] for each in log_scales], axis=1)
    logs -= logs.max(axis=0)
    variances = np.exp(2 * logs)
    columns = np.hstack([(density - density.mean())[:, None] * variances, variances, logs * variances])
    rest = columns - quadratics @ _least_squares(quadratics, columns)
    found = []
    for index in range(len(log_scales)):
        target, own = rest[:, index], rest[:, index + len(log_scales) :: len(log_scales)]
        weights = _least_squares(own, target)
        left = _residual_sd(target - own @ weights, quadratics.shape[1])
        found.append((left / columns[:, index].std(), -weights[1]))
    return found


def _standardising(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sd = x.std(axis=0)
    return x.mean(axis=0), np.where(sd > 1e-6 * abs(x).max(axis=0), sd, np.inf)


def _features(
    x: np.ndarray, centre: np.ndarray, unit: np.ndarray, positive: np.ndarray, gaussian: bool
) -> np.ndarray:
    z, size = (x - centre) / unit, x.shape[1]
    columns = [np.ones((len(x), 1)), z]
    if size <= 30:
        first, second = np.triu_indices(size)
        columns.append(z[:, first] * z[:, second])
    else:  # neighbours alone, which is all that independent elements, walks and autoregressions need
        columns += [z[:, lag:] * z[:, : size - lag] for lag in range(3)]
    if not gaussian:
        logs = np.log(x[:, positive] / centre[positive])
        columns += [logs, logs**2, abs(x) / unit, z**3, z**4]
    if not gaussian and size <= _SMALL_VECTOR:
        columns.append(z[:, list(combinations_with_replacement(range(size), 3))].prod(axis=-1))
    return np.hstack(columns)


def _enough_rows(x: np.ndarray, features: int) -> slice | None:
    wanted = _DRAWS_FOR_EACH_FEATURE * features
    if features > _MOST_FEATURES or len(x) < wanted:
        return None
    return slice(None, None, max(1, len(x) // max(wanted, 500)))


def _least_squares(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """By the normal equations, with a faint ridge, since the features of a constrained vector repeat."""
    products = features.T @ features
    ridge = 1e-11 * np.diag(products) + np.finfo(float).tiny ** 0.5
    return np.linalg.solve(products + np.diag(ridge), features.T @ target)


def _residual_sd(residuals: np.ndarray, fitted: int) -> float:
    return math.sqrt(residuals @ residuals / (len(residuals) - fitted))
