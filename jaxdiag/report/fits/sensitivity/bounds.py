"""What the shape of a posterior says of its bounds, which no power of the prior can move."""

import enum

import numpy as np

_DRAWS_SCREENED = 250
_NEAR_AN_END = 2.2  # sds from the mean to an extreme draw; a uniform has 1.7, and a normal about 2.8
# With d the distance from a bound, and q its quantiles:
_HARD_EDGE = (0.08, 0.24)  # q(5%) / q(30%) is 0.14 to 0.17 if the density there is finite and not 0
_PILE = (0.11, 0.2)  # q(30%) / q(90%) is 0.155 if d is exponential, and 0.234 if it is half-normal
_CUT_OFF = 0.29  # and this, if the mode is under one sd from the bound
_DRIVEN = -0.75


class Shape(enum.IntFlag):
    PLAIN = 0
    EVEN = 1
    """Spread evenly between two ends."""
    DRIVEN = 2
    """Piled against a bound by the likelihood itself."""
    CAPPED = 4
    """Cut off near its mode, by a bound that is not natural for its kind."""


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
    ordered = np.sort(x)
    found = np.where(is_even(ordered), Shape.EVEN, Shape.PLAIN)
    for distances, bound in (
        (ordered - ordered[:, :1], ordered[:, 0]),
        (ordered[:, -1:] - ordered[:, ::-1], ordered[:, -1]),
    ):
        near, middle, far = (distances[:, int(share * x.shape[1])] for share in (0.05, 0.3, 0.9))
        hard = _within(near / middle, *_HARD_EDGE)
        piled = hard & _within(middle / far, *_PILE)
        # A sound group sd piles at 0, and a sound correlation or share often has its mode at an end.
        at_zero, at_one = abs(bound) < near, abs(abs(bound) - 1) < near
        cut_off = hard & ~at_one & _within(middle / far, _PILE[0], _CUT_OFF)
        found |= np.where((piled | cut_off) & ~at_zero, Shape.CAPPED, 0)
        if log_likelihood is not None:
            # The slope of log E[d] in the likelihood's log power: −1 in a pile, and −½ with the mode there.
            slope = abs(x - bound[:, None]) @ (log_likelihood - log_likelihood.mean()) / distances.sum(axis=1)
            found |= np.where(piled & (slope < _DRIVEN), Shape.DRIVEN, 0)
    return found


def is_even(x: np.ndarray) -> np.ndarray:
    """For each row, whether each quarter of its range holds 15 to 35% of it. A normal's ends hold less."""
    low, width = x.min(axis=1, keepdims=True), np.ptp(x, axis=1, keepdims=True)
    below = [(x < low + edge * width).mean(axis=1) for edge in (0.25, 0.5, 0.75)]
    return (abs(np.diff(below, axis=0, prepend=0, append=1) - 0.25) <= 0.1).all(axis=0)


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (low < values) & (values < high)
