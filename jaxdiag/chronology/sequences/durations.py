"""Posteriors on an uneven grid as densities on an even one: of events, boundaries and lengths of time."""

import numpy as np

from jaxdiag.chronology.radiocarbon.summaries import Density

_MOST_POINTS, _NEGLIGIBLE = 1024, 1e-7
_NEAR_ZERO = 6  # steps


def boundary_density(shares: np.ndarray, edges: np.ndarray) -> Density:
    return event_density(shares, np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]]))


def event_density(shares: np.ndarray, edges: np.ndarray) -> Density:
    """Each new cell gets the probability that it covers, so none is lost where the cells are merged."""
    shares = np.maximum(shares, 0)
    held = np.flatnonzero(shares > _NEGLIGIBLE * shares.max())
    low, high, finest = edges[held[0]], edges[held[-1] + 1], np.diff(edges)[held].min()
    step = finest * np.ceil((high - low) / finest / (_MOST_POINTS - 4))
    new = low + step * np.arange(-1, np.ceil((high - low) / step) + 2)
    return Density(new[0] + step / 2, step, np.maximum(np.diff(_mass_below(new, shares, edges)), 0))


def _mass_below(years: np.ndarray, shares: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The density slopes within each cell. Wide flat steps would put too much in a highest-density range."""
    real = np.diff(edges) > 0
    starts, widths, shares = edges[:-1][real], np.diff(edges)[real], shares[real]
    heights = shares / widths
    slopes = np.gradient(heights, starts + widths / 2).clip(-2 * heights / widths, 2 * heights / widths)
    cell = (np.searchsorted(starts, years, "right") - 1).clip(0)
    into = (years - starts[cell]).clip(0, widths[cell])
    return np.append(0, np.cumsum(shares))[cell] + into * (
        heights[cell] + slopes[cell] * (into - widths[cell]) / 2
    )


def first_and_last(pairs: np.ndarray, log_contained: np.ndarray) -> np.ndarray:
    """The probability that a stretch's first event is in one cell and its last in another.

    It is the mass of the events with just those ends, times the weight of all boundaries outside them.
    """
    with np.errstate(divide="ignore"):
        outside = np.where(np.triu(pairs, 1) > 0, np.log(abs(pairs)) - log_contained, -np.inf)
    outside = np.logaddexp.accumulate(np.logaddexp.accumulate(outside, axis=0)[:, ::-1], axis=1)[:, ::-1][
        :-1, 1:
    ]
    # Every weight outside a pair of cells has at least their mass inside it, so these never overflow.
    whole, late, early, both = (
        np.exp(np.minimum(outside + log_contained[rows, columns], 0))
        for rows, columns in (
            (np.s_[:-1], np.s_[1:]),
            (np.s_[1:], np.s_[1:]),
            (np.s_[:-1], np.s_[:-1]),
            (np.s_[1:], np.s_[:-1]),
        )
    )
    return np.triu(np.maximum(whole - late - early + both, 0))


def length_density(shares: np.ndarray, positions: np.ndarray, widths: np.ndarray, step: float) -> Density:
    """Of the distance from one position to a later one. A pair is spread over the wider of its two cells."""
    first, last = np.nonzero(shares > _NEGLIGIBLE**2 * shares.max())
    lengths, halves = positions[last] - positions[first], np.maximum(widths[first], widths[last]) / 2
    low, high, mass = np.maximum(lengths - halves, 0), lengths + halves, shares[first, last]
    reach = high[mass > _NEGLIGIBLE * mass.max()].max()
    step *= np.ceil(reach / step / (_MOST_POINTS - 4))
    ends = np.maximum(step * (np.arange(np.ceil(reach / step) + 3) - 0.5), 0)
    heights = mass / (high - low)
    below = _ramps(ends, low, heights) - _ramps(ends, high, heights)
    density = np.maximum(np.diff(below), 0) / np.diff(ends)
    # A stretch's events share a cell more often than they should, which would put a spike at 0.
    if (
        len(density) > _NEAR_ZERO
        and (excess := density[0] - max(density[1], 2 * density[1] - density[2])) > 0
    ):
        density[0] -= excess
        density[:_NEAR_ZERO] += excess * ends[1] / ends[_NEAR_ZERO]
    return Density(0.0, step, density)


def _ramps(at: np.ndarray, starts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Σ slope × max(at − start, 0)."""
    begun = np.searchsorted(at, starts)
    total, moment = (np.cumsum(np.bincount(begun, w, len(at) + 1))[:-1] for w in (slopes, slopes * starts))
    return at * total - moment
