"""What the shape of a posterior says of its bounds, which no power of the prior can move."""

import enum

import numpy as np

_DRAWS_SCREENED = 250
_FEWEST_LEVELS = 4
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_NEAR_AN_END = 2.2  # sds from the mean to an extreme draw; a uniform has 1.7, and a normal about 2.8
# With d the distance from a bound, and q its quantiles:
_HARD_EDGE = (0.08, 0.24)  # q(5%) / q(30%) is 0.14 to 0.17 if the density there is finite and not 0
_SPIKE = 0.11  # q(30%) / q(90%) is less than this for the square of a variable near 0;
_PILE = 0.225  # 0.155 if d is exponential, and 0.234 if the mode is on the bound;
_CUT_OFF = 0.37  # and this if it is a little over one sd inside; a plateau has 0.33
# The slope of log E[d] in the likelihood's log power is −1 in a pile, and −½ with the mode on the bound.
_DRIVEN, _PUSHED = -0.75, -0.3


class Shape(enum.IntFlag):
    PLAIN = 0
    EVEN = 1
    """Spread evenly between two ends."""
    DRIVEN = 2
    """Piled against a bound by the likelihood itself."""
    CAPPED = 4
    """Cut off near its mode, by a bound that is not natural for its kind."""
    CAPPED_IF_SAMPLED = 8
    """Likewise, but as a derived quantity often is: exp(tau) at 1, or a predicted count at its total."""


def shapes(draws: np.ndarray, log_likelihood: np.ndarray | None) -> np.ndarray:
    """A :class:`Shape` for each element of draws shaped (chain, draw, element)."""
    pooled = draws.reshape(-1, draws.shape[-1])
    few = pooled[:: max(1, len(pooled) // _DRAWS_SCREENED)]
    found = np.zeros(draws.shape[-1], int)
    with np.errstate(all="ignore"):  # a constant or non-finite element is simply plain
        mean = few.mean(axis=0)
        reach = np.minimum(mean - few.min(axis=0), few.max(axis=0) - mean)
        if (near := reach < _NEAR_AN_END * few.std(axis=0)).any():
            step = max(1, len(pooled) // 4000)
            term = None if log_likelihood is None else log_likelihood.ravel()[::step]
            found[near] = _shapes(np.ascontiguousarray(pooled[::step, near].T), term)
    return found


def _shapes(x: np.ndarray, log_likelihood: np.ndarray | None) -> np.ndarray:
    found = np.where(is_even(x), Shape.EVEN, Shape.PLAIN)
    centred = np.zeros(x.shape[1]) if log_likelihood is None else log_likelihood - log_likelihood.mean()
    # Whole numbers are spread over their unit, so that their ties do not hide an edge.
    counts = (x == x.round()).all(axis=1)
    spread = x - counts[:, None] * (np.arange(x.shape[1]) * _GOLDEN_RATIO % 1)
    has_levels = ~counts | (np.ptp(x, axis=1) >= _FEWEST_LEVELS)

    for upper, bound in ((False, spread.min(axis=1)), (True, spread.max(axis=1))):
        distances = abs(spread - bound[:, None])
        near, middle, far = np.sort(distances)[:, (np.array([0.05, 0.3, 0.9]) * x.shape[1]).astype(int)].T
        # A count's lower bound is natural: it cannot be less than what was seen.
        hard = _within(near / middle, *_HARD_EDGE) & has_levels & (upper | ~counts)
        piled, cut_off = (hard & _within(middle / far, _SPIKE, limit) for limit in (_PILE, _CUT_OFF))
        slope = distances @ centred / distances.sum(axis=1)
        found |= np.where(piled & ~counts & (slope < _DRIVEN), Shape.DRIVEN, 0)

        # A sound group sd piles at 0, and a sound group-level correlation often has its mode at an end.
        at_zero, at_one, pushed = abs(bound) < near, abs(abs(bound) - 1) < near, slope < _PUSHED
        capped = np.where(at_one, piled | cut_off & pushed, cut_off & ~at_zero)
        found |= capped * np.where(upper & ~counts, Shape.CAPPED, Shape.CAPPED_IF_SAMPLED)
    return found


def is_even(x: np.ndarray) -> np.ndarray:
    """For each row, whether each quarter of its range holds 15 to 35% of it. A normal's ends hold less."""
    low, width = x.min(axis=1, keepdims=True), np.ptp(x, axis=1, keepdims=True)
    below = [(x < low + edge * width).mean(axis=1) for edge in (0.25, 0.5, 0.75)]
    return (abs(np.diff(below, axis=0, prepend=0, append=1) - 0.25) <= 0.1).all(axis=0)


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (low < values) & (values < high)
