"""The variables that may set a vector's spread, and what it does to the prior to stretch a variable."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxdiag.report.fits.terms.curves import slopes
from jaxdiag.report.fits.terms.saved_priors import Draws, SavedPrior
from jaxdiag.report.fits.terms.stein import Direction
from jaxdiag.report.fits.terms.surfaces import fit_surface

LOG, LOGIT, IDENTITY = "log", "logit", "identity"
POWERS = {
    LOG: (1.0, 0.5, -0.5, -1.0),  # an sd, a variance, a precision or a rate
    LOGIT: (0.5,),  # a share of the variance
    IDENTITY: (1.0, 0.5),  # a log sd or a log variance
}
EXACT = 2e-3
"""The share of a density's sd that rounding may leave unexplained."""
_MOST_CURVES = 2000
_MOST_OF_A_KIND = {LOG: 6, LOGIT: 2, IDENTITY: 3}


@dataclass(eq=False)
class Scale:
    """A variable x, read as a spread of exp(power × link(x))."""

    draws: Draws
    link: str
    prior: SavedPrior | None
    """None if its own prior is not known as a function of it."""
    parent: np.ndarray | None = None
    """The log of the scale that its own prior has, where that is another parameter."""

    @cached_property
    def position(self) -> np.ndarray:
        if self.prior is not None and not self.prior.elementwise:
            return np.log(self.draws.squares()) / 2
        return self.draws.total(self._linked) / self.draws.size

    @cached_property
    def standardised(self) -> np.ndarray | None:
        """Its position, centred and of length 1. None if it cannot be a scale, as it hardly moves."""
        if not varies(self.position):
            return None
        centred = self.position - self.position.mean()
        return centred / np.linalg.norm(centred)

    def _linked(self, x: np.ndarray) -> np.ndarray:
        x = x.astype(np.float64)
        if self.link == IDENTITY:
            return x
        return np.log(x if self.link == LOG else x / (1 - x))

    @cached_property
    def direction(self) -> Direction | None:
        if self.prior is None or self.draws.size > _MOST_CURVES:
            return None
        if not self.prior.elementwise:
            return stretching(self.prior)
        score = np.zeros(len(self.position))
        parent = 0.0 if self.parent is None else self.parent
        for x, density in self.prior.every_element():
            jacobian_slope = {LOG: 1.0, LOGIT: 1 - 2 * x, IDENTITY: 0.0}[self.link]
            score = score + slopes(self._linked(x) - parent, density + parent) + jacobian_slope
        return _if_finite(Direction(self.position, score))


def scales_from(draws: Draws, prior: SavedPrior | None) -> list[Scale]:
    """Each way to read a variable as a scale."""
    x = draws.few
    if x.dtype.kind != "f" or not np.isfinite(x).all() or not (x != x[0]).any():
        return []
    if prior is not None and not prior.elementwise:
        links = [LOG]  # such as the Cholesky factor of a covariance
    elif x.min() <= 0:
        links = [IDENTITY]
    else:
        links = [LOG, LOGIT, IDENTITY] if x.max() < 1 else [LOG, IDENTITY]
    return [Scale(draws, link, prior) for link in links]


def likeliest(scales: Iterable[Scale], signal: np.ndarray) -> list[Scale]:
    """A few of each kind, since there may be thousands: top-level ones that move with a signal first."""
    signal = signal - signal.mean()
    strengths = {s: abs(s.standardised @ signal) for s in scales if s.standardised is not None}
    ranked = sorted(strengths, key=lambda scale: (scale.prior is not None, strengths[scale]), reverse=True)
    return [
        scale
        for link, most in _MOST_OF_A_KIND.items()
        for scale in [s for s in ranked if s.link == link][:most]
    ]


def varies(values: np.ndarray) -> bool:
    """Whether values are finite, and move by more than rounding in most draws."""
    if not np.isfinite(values).all():
        return False
    few = np.sort(values[:: max(1, len(values) // 200)])
    return bool(few[-1 - len(few) // 10] - few[len(few) // 10] > 1e-6)


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / np.sqrt((x @ x) * (y @ y) + np.finfo(float).tiny))


def stretching(prior: SavedPrior) -> Direction | None:
    """The direction that multiplies a whole variable, whose prior depends on it alone."""
    vector, size = prior.variable, prior.variable.size
    squares = vector.squares()
    if not prior.elementwise:
        if (surface := fit_surface(*prior.examples[0])) is None:
            return None
        members = vector.whole().reshape(len(squares), -1, prior.dimension).transpose(1, 0, 2)
        slope = sum(map(surface.radial_slopes, members))
        size = len(members) * _free_elements(members[0])
    elif (curvature := _shared_curvature(prior)) is not None:
        slope = 2 * curvature * squares
    elif size > _MOST_CURVES:
        return None
    elif vector.few.min() > 0:
        return Scale(vector, LOG, prior).direction
    else:
        slope = sum(x * slopes(x, density) for x, density in prior.every_element())
    return _if_finite(Direction(np.log(squares) / 2, np.add(size, slope)))


def _shared_curvature(prior: SavedPrior) -> float | None:
    """If the elements are normal about 0 with one sd, as most are: the a of their densities' c + a x²."""
    squares = np.concatenate([x[::20, 0] for x, _ in prior.examples]).astype(np.float64) ** 2
    densities = np.concatenate([density[::20] for _, density in prior.examples]).astype(np.float64)
    if not squares.std() or correlation(squares, densities) ** 2 < 1 - EXACT**2:
        return None
    return -densities.std() / squares.std()


def _free_elements(x: np.ndarray) -> int:
    """A vector that sums to zero has one fewer."""
    spreads = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)
    return int((spreads > 1e-4 * spreads[0]).sum())


def _if_finite(direction: Direction) -> Direction | None:
    return direction if varies(direction.position) and np.isfinite(direction.score).all() else None
