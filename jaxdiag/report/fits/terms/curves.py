"""A log density as a function of one element, read from its saved values."""

import numpy as np

from jaxdiag._core.precision import relative_step

_LEAST_RETURNS = 5
_COARSEST_ROUNDING = 0.01
_TURNING_SHARE = 0.1  # real top-level terms turn at under 1% of steps, and hierarchical ones at over 50%
_KNOTS = 80


def are_functions(pairs: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Whether each density depends on its x alone, so that in the order of x it turns only a few times."""
    shares = [_turning_share(*pair) for pair in pairs]
    if np.mean(shares) > _TURNING_SHARE:
        shares = [0.0 if _repeats_with_x(*pair) else share for pair, share in zip(pairs, shares, strict=True)]
    return bool(np.mean(shares) <= _TURNING_SHARE)


def _turning_share(x: np.ndarray, density: np.ndarray) -> float:
    """The share is of the chain's moves, so that neither repeated draws nor a discrete x distort it."""
    rounding, wide = _rounding(density), density.astype(np.float64)
    steps = np.diff(wide[np.argsort(x)])
    rising = steps[abs(steps) > rounding] > 0
    moves = int((abs(np.diff(wide)) > rounding).sum())
    # A few turns among few moves prove nothing.
    return int((rising[1:] != rising[:-1]).sum()) / max(moves, 50)


def _repeats_with_x(x: np.ndarray, density: np.ndarray) -> bool:
    """Whether the term is the same each time the chain comes back to a value of x.

    That settles it for counts and for tight float32 priors, whose rounding can look like a parent.
    """
    arrivals = np.flatnonzero(x[1:] != x[:-1]) + 1
    if len(arrivals) - len(np.unique_counts(x[arrivals]).values) < _LEAST_RETURNS:
        return False
    order = arrivals[np.argsort(x[arrivals])]
    returns = x[order][1:] == x[order][:-1]
    return bool((density[order][1:] == density[order][:-1])[returns].all())


def _rounding(density: np.ndarray) -> float:
    """Changes below this may come from arithmetic, not from a parent."""
    wide = density.astype(np.float64)
    # Large parts that cancel, as in a tight gamma prior, leave values on a grid coarser than their dtype's.
    gaps = np.diff(np.sort(wide))
    grid = gaps[gaps > 0].min(initial=_COARSEST_ROUNDING)
    return 4 * max(grid, relative_step(density.dtype) * abs(wide).max()) + 1e-3 * wide.std()


def slopes(x: np.ndarray, density: np.ndarray) -> np.ndarray:
    """The derivative at each draw of a density that is a function of x. It is exact for a parabola."""
    if not (np.isfinite(x).all() and np.isfinite(density).all()):
        return np.full(len(x), np.nan)
    # One draw from each stretch of the range, since neighbouring draws differ by little more than rounding.
    stretch = (x - x.min()) / (np.ptp(x) or 1) * 2 * _KNOTS
    knots = np.full(2 * _KNOTS + 1, -1)
    knots[stretch.astype(int)] = np.arange(len(x))
    knots = knots[::2][knots[::2] >= 0]
    if len(knots) < 3:
        return np.zeros(len(x))
    return np.interp(x, x[knots], np.gradient(density[knots], x[knots], edge_order=2))


def has_a_ceiling(density: np.ndarray) -> bool:
    """Whether the values crowd under a fixed maximum, as they do if the mode's height never changes.

    Near a smooth mode, the mth largest lies below the largest in proportion to m². A spread that is learned
    moves the height, and then the tenth lies about half as far down as the hundredth.
    """
    highest = np.unique(density)[::-1].astype(np.float64)
    return len(highest) > 200 and bool(highest[0] - highest[10] < 0.03 * (highest[0] - highest[100]))
