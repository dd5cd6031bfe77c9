"""Priors that depend on other parameters: is the spread learned from the vector alone?"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from jaxdiag.report.fits.terms.curves import are_functions, has_a_ceiling, slopes
from jaxdiag.report.fits.terms.saved_priors import SavedPrior
from jaxdiag.report.fits.terms.scales import EXACT, IDENTITY, LOG, POWERS, Scale, likeliest, varies
from jaxdiag.report.fits.terms.stein import Direction, gaps_at_rest
from jaxdiag.report.fits.terms.surfaces import fit_scaled_gaussians, fit_surface

FAINT = 0.1
"""In nats. A dependence with a smaller sd cannot move a sensitivity by much more than 0.01."""
_ALLOWANCE = 0.15  # for a family's approximate score, and for a funnel that was poorly sampled
_LEAST_ERRORS = 4
Options = list[tuple[Scale, float]]


class Parent(NamedTuple):
    """The one parameter that sets a prior's spread."""

    scale: Scale
    power: float
    score: np.ndarray
    """The whole term's slope in the scale's position, but for a constant."""
    follows: bool = False
    """Whether the vector follows a location that is known without it, as missing data do."""


def depends_on_itself_alone(examples: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    x, density = examples[0]
    if x.shape[1] == 1:
        return are_functions([(x[:, 0], density) for x, density in examples])
    if (density == density[0]).all():
        return True
    fits = (fit_surface(x, density, gaussian=gaussian) for gaussian in (True, False))
    return any(fit and fit.residual < min(FAINT, FAINT * density.std()) for fit in fits)


def find_parent(prior: SavedPrior, scalars: list[Scale]) -> Parent | None:
    """A scalar that is the term's scale, if it depends on nothing else but perhaps a scalar location."""
    total, x = prior.term.total(), prior.examples[0][0]
    options = [(scale, power) for scale in likeliest(scalars, total) for power in POWERS[scale.link]]
    if not options or x.dtype.kind != "f":
        return None
    if parent := _gaussian_parent(prior, x, total, options):
        return parent
    for location in _locations(prior, scalars):
        if parent := _gaussian_parent(prior, x - location[:, None], total, options):
            return parent._replace(follows=_follows(prior, location))
    return _other_parent(prior, total, options)


def _follows(prior: SavedPrior, location: np.ndarray) -> bool:
    """A location that is learned from a vector is its mean plus noise. Here the mean is the noisy one."""
    mean = prior.variable.total() / prior.variable.size
    return bool(np.cov(mean - location, mean)[0, 1] > 0.3 * np.var(mean - location))


def _locations(prior: SavedPrior, scalars: list[Scale]) -> list[np.ndarray]:
    plain = [scalar for scalar in scalars if scalar.link == IDENTITY]
    return [scalar.position for scalar in likeliest(plain, prior.variable.few.mean(axis=1))]


def _gaussian_parent(prior: SavedPrior, x: np.ndarray, total: np.ndarray, options: Options) -> Parent | None:
    logs = [power * scale.position for scale, power in options]
    fits = fit_scaled_gaussians(x, prior.examples[0][1], logs)
    # A few draws with a huge scale can be fitted by anything, but then n is no count of the elements.
    left = np.array([share if share >= 0 and _counts(n, prior.dimension) else np.inf for share, n in fits])
    # Of two names for one scale, such as a precision and the sd derived from it, take the one with a prior.
    best = int(np.argmin(np.maximum(left, 1e-5) * [1 if scale.prior else 4 for scale, _ in options]))
    if left[best] > EXACT:
        return None
    (scale, power), free_elements = options[best], round(fits[best][1]) * prior.term.size
    return Parent(scale, power, -2 * power * (total + free_elements * logs[best]))


def _counts(free_elements: float, elements: int) -> bool:
    """Constraints, such as sums to zero, leave fewer elements free than there are."""
    return elements / 4 < free_elements < elements + 1 and abs(free_elements - round(free_elements)) < 0.02


def _other_parent(prior: SavedPrior, total: np.ndarray, options: Options) -> Parent | None:
    """In any location-scale family, the density plus the log scale is a function of the standardised x."""
    x, density = prior.examples[0]
    few = slice(None, None, max(1, len(x) // 500))
    for scale, power in options if prior.elementwise else ():
        log_scale = power * (scale.position - scale.position.mean())
        inverse, own = np.exp(-log_scale), density + log_scale
        z = x[:, 0] * inverse
        if not np.isfinite(z).all():
            continue
        if not (found := are_functions([(z[few], own[few])])) and scale.link == LOG:
            z -= _centre(z[few], inverse[few], own[few]) * inverse
            found = are_functions([(z[few], own[few])])
        if found:
            # The density falls as |z| to some degree: 1 for a Laplace, and about 1.5 for a Student's t.
            degree = np.cov(own, z * slopes(z, own))[0, 1] / own.var() if varies(own) else 0.0
            return Parent(scale, power, -degree * power * (total + prior.term.size * log_scale))
    return None


def _centre(z: np.ndarray, inverse: np.ndarray, density: np.ndarray) -> float:
    """The m for which the density is nearest to a polynomial in z − m × inverse, by Gauss and Newton."""
    centre = 0.0
    for _ in range(8):
        shifted = z - centre * inverse
        powers = np.vander((shifted - shifted.mean()) / shifted.std(), 6, increasing=True)
        if not (np.isfinite(powers).all() and np.isfinite(density).all()):
            break
        weights = np.linalg.lstsq(powers, density)[0]
        slope = powers[:, :-1] @ (weights[1:] * np.arange(1, 6)) / shifted.std()
        # The fit with the step in it knows the slope's size better than the fit without.
        *better, step = np.linalg.lstsq(np.column_stack([powers, -slope * inverse]), density)[0]
        centre += step * weights[1] / better[1]
    return float(np.nan_to_num(centre))


def seen_by_the_data(parents: dict[SavedPrior, Parent]) -> list[SavedPrior]:
    """The terms whose scale does not behave as its own prior and all of its vectors would have it."""
    children = defaultdict(list)
    for prior, parent in parents.items():
        children[parent.scale].append(prior)
    seen = []
    for scale, priors in children.items():
        own = scale.direction or Direction(scale.position, np.zeros(()))
        score = own.score + sum(parents[prior].score for prior in priors)
        sizes = [np.sqrt(prior.variable.squares()) for prior in priors]
        if any(gap.errors(_ALLOWANCE) > _LEAST_ERRORS for gap in gaps_at_rest(own, score, sizes)):
            seen += priors
    return seen


def has_a_fixed_spread(prior: SavedPrior, scalars: list[Scale]) -> bool:
    """Whether other parameters only shift the prior, as in ``u ~ Normal(mu, 0.1)``."""
    x, density = prior.examples[0]
    if x.dtype.kind != "f":
        return False
    if prior.elementwise and any(has_a_ceiling(density) for _, density in prior.examples):
        return True
    return any(depends_on_itself_alone([(x - each[:, None], density)]) for each in _locations(prior, scalars))


def moves_with_a_scale(prior: SavedPrior, scales: list[Scale]) -> bool:
    """Whether some scale's position explains a twentieth of the term's variance, by a parabola."""
    total = prior.term.total()
    for scale in likeliest(scales, total):
        fit = fit_surface(scale.position[:, None], total, gaussian=True)
        if fit and fit.residual**2 < 0.95 * total.var():
            return True
    return False
