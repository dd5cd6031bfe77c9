"""Vectors whose prior depends on nothing else: are they offsets, which the data see only times a scale?

If so, the likelihood does not change when the vector shrinks and the scale grows to match.
"""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from jaxdiag.report.fits.terms.saved_priors import Draws, SavedPrior
from jaxdiag.report.fits.terms.scales import (
    EXACT,
    IDENTITY,
    LOG,
    POWERS,
    Scale,
    correlation,
    likeliest,
    stretching,
    varies,
)
from jaxdiag.report.fits.terms.stein import Direction, gaps

OFFSETS, UNSETTLED, COEFFICIENTS = "offsets", "unsettled", "coefficients"
Moves = list[tuple[Direction, float]]

_ALLOWANCE = 0.02  # in sds, for slopes read from saved values, and for the jitter in a Gaussian process
_HOLDS, _FAILS = 3.5, 6.0  # Monte Carlo errors
_MOST_NOISE = 8  # in the integrand of an identity that fails by 1
_WIDEST_LOG = 3  # the posterior sd of a log scale
_MOST_IN_PAIRS = 4


def kinds_of(
    vectors: list[SavedPrior], scales: list[Scale], derived: list[Draws], incomplete: bool
) -> dict[str, str]:
    """``derived`` are the variables with no term. In an ``incomplete`` fit, a term has no variable."""
    directions = {prior.name: stretching(prior) for prior in vectors if incomplete or _smaller(scales, prior)}
    priors = {prior.name: prior for prior in vectors if directions.get(prior.name)}
    known = {name: direction for name, direction in directions.items() if direction}
    kinds = dict.fromkeys((prior.name for prior in vectors), COEFFICIENTS)
    kinds |= dict.fromkeys(directions.keys() - known.keys(), UNSETTLED)
    candidates = {name: likeliest(_smaller(scales, priors[name]), known[name].position) for name in known}

    for name, direction in known.items():
        kinds[name] = _kind([direction], candidates[name])
    # Several vectors may share a scale, as the two parts of a spatial effect do.
    rest = [
        name for name in known if kinds[name] == COEFFICIENTS and _is_coupled(known[name], candidates[name])
    ]
    for names in dict.fromkeys([*combinations(rest[:_MOST_IN_PAIRS], 2), tuple(rest)]):
        if len(names) > 1:
            shared = [scale for scale in candidates[names[0]] if scale.draws.name not in names]
            if _kind([known[name] for name in names], shared) == OFFSETS:
                kinds |= dict.fromkeys(names, OFFSETS)

    for prior in vectors:
        if kinds[prior.name] != OFFSETS:
            found = known.get(prior.name), candidates.get(prior.name, [])
            kinds[prior.name] = _second_look(prior, kinds[prior.name], *found, derived)
        if incomplete and kinds[prior.name] == COEFFICIENTS and _size_is_free(known[prior.name]):
            kinds[prior.name] = UNSETTLED
    return kinds


def _smaller(scales: list[Scale], prior: SavedPrior) -> list[Scale]:
    """A product's factors are alike to the likelihood. The scale is the shorter, or else the positive one."""
    own = (prior.variable.size, bool(prior.variable.few.min() <= 0))
    return [
        scale
        for scale in scales
        if (scale.draws.size, scale.link != LOG) < own and scale.draws.name != prior.name
    ]


def _kind(vectors: list[Direction], scales: list[Scale]) -> str:
    shrinking = [(vector, -1.0) for vector in vectors]
    informed = _errors(shrinking) > _FAILS
    noise = np.std(sum(vector.score for vector in vectors))
    kind = COEFFICIENTS
    for growing, link in _ways_to_grow(scales):
        # Beside a vector that the data hardly inform, any scalar in large units would pass for a log scale.
        width = growing[0][0].position.std() if link == IDENTITY and not informed else 0
        if width > _WIDEST_LOG or not _could_hold(shrinking, growing):
            continue
        if (together := _errors(shrinking + growing)) > _FAILS:
            continue
        # If the data inform neither, the identity holds for any pair, and shows nothing.
        if together < _HOLDS and noise * width < _MOST_NOISE and (informed or _errors(growing) > _FAILS):
            return OFFSETS
        kind = UNSETTLED
    return kind


def _ways_to_grow(scales: list[Scale]) -> Iterator[tuple[Moves, str]]:
    """One scale or, as with a regularised horseshoe's global scale and slab, two."""
    known = [(scale.direction, scale.link) for scale in scales if scale.direction]
    for direction, link in known:
        yield from (([(direction, 1 / power)], link) for power in POWERS[link])
    positive = [direction for direction, link in known if link == LOG][:_MOST_IN_PAIRS]
    for pair, rates in product(combinations(positive, 2), product((1.0, 2.0), repeat=2)):
        yield list(zip(pair, rates, strict=True)), LOG


def _could_hold(shrinking: Moves, growing: Moves) -> bool:
    """A quick refusal: unless a scale is cut off, the score's covariance with a vector's log size is 1."""
    size = shrinking[0][0].position
    centred = size - size.mean()
    covariance = sum(rate * (each.score @ centred) for each, rate in shrinking + growing) / len(size)
    return covariance > 0.3 or any(scale.is_lopsided for scale, _ in growing)


def _errors(moves: Moves) -> float:
    return max(gap.errors(_ALLOWANCE) for gap in gaps(moves))


def _is_coupled(vector: Direction, scales: list[Scale], least: float = 0.1) -> bool:
    return any(abs(correlation(vector.position, scale.position)) > least for scale in scales)


def _second_look(
    prior: SavedPrior, kind: str, direction: Direction | None, scales: list[Scale], derived: list[Draws]
) -> str:
    """The scale may be a function of the parameters that Stein's identity was not tried with."""
    if (log_scale := _saved_scale(prior.variable, derived)) is not None:
        tried = (scale for scale in scales if scale.direction)
        refuted = kind == COEFFICIENTS and any(abs(correlation(log_scale, s.position)) > 0.999 for s in tried)
        return COEFFICIENTS if refuted else OFFSETS
    if direction and _is_coupled(direction, scales, 0.5) and _size_is_free(direction):
        return UNSETTLED
    return kind


def _size_is_free(vector: Direction) -> bool:
    """Whether the vector's size is spread as its prior alone would spread it."""
    covariance = np.cov(vector.score, vector.position)[0, 1]
    return bool(abs(covariance + 1) < 0.25 and abs(vector.score.mean()) < vector.score.std())


def _saved_scale(vector: Draws, derived: list[Draws]) -> np.ndarray | None:
    """log |b|, if a saved variable is a + b × the vector at every draw, with b varying."""
    z = vector.few - vector.few.mean(axis=1, keepdims=True, dtype=np.float64)
    for other in derived if vector.size > 2 else ():
        if other.size != vector.size or not np.isfinite(other.few).all():
            continue
        y = other.few - other.few.mean(axis=1, keepdims=True, dtype=np.float64)
        slope = (y * z).sum(axis=1) / (z * z).sum(axis=1)
        log_scale = np.log(abs(slope) + np.finfo(np.float32).tiny)
        if (y - slope[:, None] * z).std() < EXACT * y.std() and varies(log_scale) and log_scale.std() > EXACT:
            return log_scale
    return None
