"""Stein's identity, as a test of whether the likelihood changes along a direction.

Let D be a derivative along a direction in the parameters, and G be D of the log prior plus the direction's
divergence. If the likelihood does not change along D, then integration by parts gives E[G f + D f] = 0 over
the posterior, for any f that vanishes at the bounds. G comes from the saved priors alone.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxdiag._core.sums import BATCHES


@dataclass(frozen=True, eq=False)
class Direction:
    """The stretching of one variable."""

    position: np.ndarray
    """At each draw, how far it is stretched: the log of its size, so that D of it is 1."""
    score: np.ndarray
    """G, at each draw."""

    @cached_property
    def is_lopsided(self) -> bool:
        """Whether one extreme position is much nearer the mean than the other, as at a bound."""
        below, above = self.position.mean() - self.position.min(), self.position.max() - self.position.mean()
        return bool(max(below, above) > 2 * min(below, above))


class Gap(NamedTuple):
    """How far a mean that should be 0 is from it."""

    size: float
    error: float

    def errors(self, allowance: float) -> float:
        return max(0.0, self.size - allowance) / self.error


def gaps(moves: list[tuple[Direction, float]]) -> list[Gap]:
    """For a sum of directions, each at a rate: the identity for f = 1, and for f = each position.

    Each gap is in sds of its own integrand. The last direction may have bounds.
    """
    score = sum(rate * direction.score for direction, rate in moves)
    last, last_rate = moves[-1]
    taper, taper_slope = _taper(last.position)
    level = score * taper + last_rate * taper_slope
    integrands = [level]
    for direction, rate in moves:
        centred = direction.position - np.average(direction.position, weights=taper)
        integrands.append(level * centred + rate * taper)
    return [_gap(values, values.std()) for values in integrands]


def gaps_at_rest(scale: Direction, score: np.ndarray, sizes: list[np.ndarray]) -> list[Gap]:
    """For a scale that grows while vectors of these sizes stay as they are. The score may lack a constant.

    The first gap is the share of the scale's precision that the score cannot account for.
    """
    taper, taper_slope = _taper(scale.position)
    level = (score - np.average(score, weights=taper)) * taper + taper_slope
    own, *others = (level * (f - np.average(f, weights=taper)) for f in (scale.position, *sizes))
    return [_gap(own + taper, taper.mean()), *(_gap(values, values.std()) for values in others)]


def _taper(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A bump, with its slope. It vanishes at a bound, and in a funnel's neck, which samplers miss."""
    ordered, trimmed = np.sort(position), len(position) // 500
    low, high = ordered[trimmed], ordered[-1 - trimmed]
    place = np.clip((position - low) / (high - low), 0, 1)
    bump = 4 * place * (1 - place)
    return bump, (4 - 8 * place) / (high - low) * (bump > 0)


def _gap(values: np.ndarray, unit: float) -> Gap:
    means = values[: len(values) // BATCHES * BATCHES].reshape(BATCHES, -1).mean(axis=1)
    error = max(means.std(ddof=1) / math.sqrt(BATCHES), values.std() / math.sqrt(len(values)))
    return Gap(abs(values.mean()) / unit, error / unit)
