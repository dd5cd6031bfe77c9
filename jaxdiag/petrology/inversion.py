"""The best pressure and temperature for one sample, and how well they are known."""

from dataclasses import dataclass

import jax
import numpy as np

from jaxdiag import misfit
from jaxdiag._core.errors import InputError
from jaxdiag._core.settings import host_settings
from jaxdiag._core.status import Status
from jaxdiag.misfit import Fits, Influence, Posterior, Problem
from jaxdiag.petrology import scan
from jaxdiag.petrology.comparison import Comparison, compare
from jaxdiag.petrology.goodness import Details, Goodness, details_at, goodness, neighbours
from jaxdiag.petrology.grids import Grid
from jaxdiag.petrology.options import Options
from jaxdiag.petrology.samples import Sample, Values
from jaxdiag.petrology.scan import Scan

_RIVALS = 6
_APART = 0.005  # of a range


@dataclass(eq=False)
class Inversion:
    """The result of :func:`invert`, in NumPy arrays. Conditions are pairs of bar and K."""

    comparison: Comparison
    nodes: Scan
    scan: Scan
    allowed: np.ndarray
    """Which points of the scan may be the answer. If none may, the rest describes the nearest miss."""
    conditions: np.ndarray
    details: Details
    log_bayes_score: float
    status: Status = Status.OK
    refits: Fits | None = None
    influence: Influence | None = None
    posterior: Posterior | None = None

    @property
    def found(self) -> bool:
        return bool(self.allowed.any())

    @property
    def has_errors(self) -> bool:
        """Whether no error is missing, and most values have one above 0."""
        observed = jax.device_get(self.comparison.problem.observed)
        errors = observed.error[observed.measured & (observed.composition > 0)]
        errors = np.append(errors, () if observed.mode_error is None else observed.mode_error)
        return bool(np.isfinite(errors).all() and 2 * (errors > 0).sum() >= len(errors))

    @property
    def goodness(self) -> Goodness:
        problem = self.comparison.problem
        with host_settings():
            nearby = neighbours(problem, self.conditions) if self.comparison.is_interpolated else []
            return goodness(problem, self.details, nearby)

    @property
    def searched(self) -> np.ndarray:
        """Which points of the scan are within the ranges."""
        return _in_ranges(self.comparison.problem, self.scan)

    @property
    def complete(self) -> np.ndarray:
        """Which points of the scan have every observed phase."""
        return np.asarray(self.scan.misfit.status) == 0

    @property
    def refitted(self) -> np.ndarray:
        """The conditions of the refits that have an answer."""
        if self.refits is None:
            return np.empty((0, 2))
        return np.asarray(self.refits.parameters)[np.isfinite(np.asarray(self.refits.rank))]


def invert(sample: Sample | Values, grid: Grid, options: Options | None = None) -> Inversion:
    """Score the whole grid, refine its best minima by gradients, and find the uncertainty. In float64."""
    with host_settings():
        return solve(compare(sample, grid, options))


def bayes_use(comparison: Comparison) -> str | None:
    if not comparison.options.bayes:
        return None
    return "objective" if comparison.problem.is_likelihood else "rank"


def solve(comparison: Comparison) -> Inversion:
    problem, bayes = comparison.problem, bayes_use(comparison)
    nodes = scan.at_nodes(comparison)
    scanned = scan.within_ranges(comparison) if comparison.is_interpolated else nodes
    usable = _in_ranges(problem, scanned) & np.isfinite(np.asarray(scanned.misfit.total))
    if not usable.any():
        raise InputError(
            f"Within the ranges of {comparison.name!r}, {comparison.grid.name} has no point that did not "
            "fail."
        )
    allowed = usable & np.asarray(problem.admits(scanned.misfit.status))
    by_score = bayes == "objective" or (bayes and not comparison.is_interpolated)
    values = np.asarray(scanned.misfit.total) - (scanned.log_prior if by_score else 0)
    if not (allowed.any() and comparison.is_interpolated):
        at = np.where(allowed if allowed.any() else usable, values, np.inf).argmin()
        details = details_at(problem, scanned.places[at])
        log_score = float(scanned.log_prior.ravel()[at] - details.misfit.total)
        return Inversion(comparison, nodes, scanned, allowed, scanned.conditions(at), details, log_score)

    starts = scanned.conditions(scan.best_minima(np.where(allowed, values, np.inf)))
    fits = misfit.fit(problem, starts, bayes=bayes, first_step=0.005)
    best = jax.device_get(fits.best)
    details = details_at(problem, best.parameters)
    result = Inversion(
        comparison,
        nodes,
        scanned,
        allowed,
        best.parameters,
        details,
        float(best.log_bayes_score),
        Status(int(best.status)),
    )
    _add_uncertainty(result, fits, bayes)
    return result


def _in_ranges(problem: Problem, scanned: Scan) -> np.ndarray:
    conditions = np.stack([scanned.pressure, scanned.temperature], axis=-1)
    return ((conditions >= np.asarray(problem.low)) & (conditions <= np.asarray(problem.high))).all(axis=-1)


def _add_uncertainty(result: Inversion, fits: Fits, bayes: str | None) -> None:
    problem, options = result.comparison.problem, result.comparison.options
    result.influence = jax.device_get(misfit.influence(problem, result.conditions, bayes=bayes))
    minima = _distinct(fits, problem)
    if options.refits and result.has_errors:
        key = jax.random.key(options.seed)
        result.refits = jax.device_get(misfit.refit(key, problem, minima, options.refits, bayes=bayes))
    if problem.is_likelihood:
        result.posterior = jax.device_get(misfit.posterior(problem, np.resize(minima, (_RIVALS, 2))))


def _distinct(fits: Fits, problem: Problem) -> np.ndarray:
    """The best minimum and its rivals, to which a refit or some of the posterior may belong."""
    order = np.argsort(fits.rank, kind="stable")[: np.isfinite(np.asarray(fits.rank)).sum()]
    ranked = np.asarray(fits.parameters)[order]
    shares, kept = np.asarray(problem.shares(ranked)), [0]
    for at in range(1, len(ranked)):
        if abs(shares[kept] - shares[at]).max(axis=1).min() > _APART:
            kept.append(at)
    return ranked[kept[:_RIVALS]]
