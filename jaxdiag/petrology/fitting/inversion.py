"""The best conditions for one sample or for several at once, and how well they are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from jaxdiag import misfit
from jaxdiag._core.compiled import only_compiling
from jaxdiag._core.errors import InputError
from jaxdiag._core.settings import host_settings
from jaxdiag._core.status import UNDEFINED, Status
from jaxdiag.misfit import Fits, Influence, Observed, Posterior, Problem
from jaxdiag.petrology.comparison import Search, compare
from jaxdiag.petrology.fitting import intervals, particles, scan
from jaxdiag.petrology.fitting.goodness import ChiSquared, Goodness, curvature, goodness, sandwich_precision
from jaxdiag.petrology.fitting.intervals import Interval
from jaxdiag.petrology.fitting.residuals import Details, Residuals, as_if_exact, details_at, residuals_at
from jaxdiag.petrology.fitting.scan import Scan
from jaxdiag.petrology.grids import Grid
from jaxdiag.petrology.joint import join
from jaxdiag.petrology.options import Options
from jaxdiag.petrology.samples import Sample, Values

_RIVALS = 6
_APART = 0.005  # of a range


@dataclass(eq=False)
class Inversion:
    """The result of :func:`invert`, in NumPy arrays. Conditions are bar, K and any axes of a stack."""

    comparison: Search
    nodes: Scan
    scan: Scan
    allowed: np.ndarray
    """Which points of the scan may be the answer. If none may, the rest describes the nearest miss."""
    conditions: np.ndarray
    members: list[Details]
    """What each sample compares at those conditions."""
    residuals: Residuals
    log_bayes_score: float
    status: Status = Status.OK
    refits: Fits | None = None
    influence: Influence | None = None
    posterior: Posterior | None = None
    interval: Interval | None = None
    """The uncertainty that is reported."""

    @property
    def details(self) -> Details:
        """Of the first or only sample."""
        return self.members[0]

    @property
    def found(self) -> bool:
        return bool(self.allowed.any())

    @property
    def has_errors(self) -> bool:
        """Whether no error is missing, and most values have one above 0."""
        return all(_has_errors(member.problem.observed) for member in self.comparison.members)

    @cached_property
    def goodness(self) -> Goodness:
        """The test of the residuals against their errors."""
        problem = self.comparison.problem
        return goodness(self.residuals, np.asarray(problem.high) - np.asarray(problem.low))

    @property
    def is_beside_failure(self) -> bool:
        """Whether a node where the minimiser failed is next to the best fit, or within its interval."""
        grid = self.comparison.grid
        return bool(
            grid.failed[grid.around(self.conditions)].any() or (self.interval and self.interval.is_cut)
        )

    @property
    def failed_test(self) -> ChiSquared | None:
        """Of the tests of the residuals that fail, the one that asks for the largest errors."""
        found = self.goodness
        # A failed node that holds the fit away from its minimum is no fault of the analyses.
        tests = [found.unexplained] if self.is_beside_failure else [found.whole, found.pull]
        failed = [test for test in (*tests, found.between) if test.fails]
        return max(failed, key=lambda test: test.widening, default=tests[0] if found.outlier else None)

    @property
    def widened(self) -> Interval | None:
        """If the fit is poor, the uncertainty for errors as large as its residuals."""
        if not (self.interval and (test := self.failed_test)):
            return None
        return intervals.widened(self.interval, self.conditions, self.comparison.problem, test.widening)

    @property
    def searched(self) -> np.ndarray:
        """Which points of the scan are within the ranges."""
        return self.scan.within(self.comparison.problem)

    @property
    def complete(self) -> np.ndarray:
        """Which points of the scan have every observed phase."""
        return np.asarray(self.scan.misfit.status) == 0

    @property
    def refitted(self) -> np.ndarray:
        """The conditions of the refits that have an answer."""
        if self.refits is None:
            return np.empty((0, len(self.conditions)))
        return np.asarray(self.refits.parameters)[np.isfinite(np.asarray(self.refits.rank))]


def _has_errors(observed: Observed) -> bool:
    observed = jax.device_get(observed)
    of_analyses = observed.error[observed.measured & (observed.composition > 0)]
    errors = np.append(of_analyses, () if observed.mode_error is None else observed.mode_error)
    return bool(np.isfinite(errors).all() and 2 * (errors > 0).sum() >= len(errors))


def invert(
    sample: Sample | Values | Sequence[Sample | Values], grid: Grid, options: Options | None = None
) -> Inversion:
    """Score the whole grid, refine its best minima by gradients, and find the uncertainty. In float64.

    Several samples are fitted to one set of conditions.
    """
    with host_settings():
        if isinstance(sample, Sample | Values):
            return solve(compare(sample, grid, options))
        return solve(join([compare(each, grid, options) for each in sample]))


def bayes_use(search: Search) -> str | None:
    if not search.options.bayes:
        return None
    return "objective" if search.problem.is_likelihood else "rank"


def solve(search: Search) -> Inversion:
    problem, bayes = search.problem, bayes_use(search)
    if search.is_interpolated:
        _compile_ahead(search)
    nodes = scan.at_nodes(search)
    scanned = scan.within_ranges(search) if search.is_interpolated else nodes
    usable = scanned.within(problem) & np.isfinite(np.asarray(scanned.misfit.total))
    if not usable.any():
        raise InputError(
            f"Within the ranges of {search.name!r}, {search.grid.name} has no point that did not fail."
        )
    allowed = usable & np.asarray(problem.admits(scanned.misfit.status))
    by_score = bayes == "objective" or (bayes and not search.is_interpolated)
    values = np.asarray(scanned.misfit.total) - (scanned.log_prior if by_score else 0)

    def result_at(place: np.ndarray, conditions: np.ndarray, log_score: float) -> Inversion:
        members = [details_at(member, place) for member in search.members]
        residuals = residuals_at(search, place, members)
        return Inversion(search, nodes, scanned, allowed, conditions, members, residuals, log_score)

    if not (allowed.any() and search.is_interpolated):
        at = np.where(allowed if allowed.any() else usable, values, np.inf).argmin()
        log_score = (scanned.log_prior - np.asarray(scanned.misfit.total)).ravel()[at]
        return result_at(scanned.places[at], scanned.conditions(at), float(log_score))

    starts = scanned.conditions(scan.best_minima(np.where(allowed, values, np.inf)))
    fits = misfit.fit(problem, starts, bayes=bayes, first_step=0.005)
    best = jax.device_get(fits.best)
    result = result_at(best.parameters, best.parameters, float(best.log_bayes_score))
    result.status = Status(int(best.status))
    _add_uncertainty(result, fits, bayes)
    return result


def _compile_ahead(search: Search) -> None:
    """Each step's kernel compiles while the next is traced. Two short ones fill the wait for the longest."""
    problem, bayes, options = search.problem, bayes_use(search), search.options
    starts = np.tile(np.asarray(problem.low), (scan.STARTS, 1))
    with only_compiling():
        scan.scored(problem, starts)
        for member in search.members:
            details_at(member, starts[0])
        _ = misfit.fit(problem, starts, bayes=bayes).best  # choosing the best is a kernel too
        if problem.is_likelihood and not search.grid.unmeasured:
            misfit.posterior(problem, starts[:_RIVALS])
        if options.refits:
            misfit.refit(jax.random.key(options.seed), problem, starts[:2], options.refits, bayes=bayes)
        misfit.influence(problem, starts[0], bayes=bayes)  # last, so that the refits run while it compiles


def _add_uncertainty(result: Inversion, fits: Fits, bayes: str | None) -> None:
    problem, options, best = result.comparison.problem, result.comparison.options, result.conditions
    (minima, ranks), field = _distinct(fits, problem), result.scan.points[result.allowed]
    if options.refits and result.has_errors:
        key = jax.random.key(options.seed)
        rivals = minima if bayes else minima[_within_reach(ranks, result.residuals)]
        result.refits = jax.device_get(misfit.refit(key, problem, rivals, options.refits, bayes=bayes))
    if problem.is_likelihood and result.comparison.grid.unmeasured:
        result.posterior = particles.posterior(problem, field, best, options.seed)
    elif problem.is_likelihood:
        result.posterior = jax.device_get(misfit.posterior(problem, np.resize(minima, (_RIVALS, 2))))
    result.interval = _interval(result, field)
    result.influence = jax.device_get(misfit.influence(problem, best, bayes=bayes))


def _interval(result: Inversion, field: np.ndarray) -> Interval | None:
    search, best, residuals = result.comparison, result.conditions, result.residuals
    pairs = zip(search.members, result.members, strict=True)
    exact = search.problem_for([as_if_exact(member.problem.observed, details) for member, details in pairs])
    bend = curvature(residuals, residuals.slopes)

    def scatter(precision: np.ndarray) -> intervals.Scatter:
        return intervals.free_scatter(exact, best, precision, bend, field, search.options.seed)

    if result.posterior and not result.posterior.status & int(UNDEFINED):
        return intervals.of_posterior(result.posterior, scatter(bend + _prior_precision(exact)))
    if len(result.refitted) > 1:
        return intervals.of_refits(result.refitted, best, exact, scatter(sandwich_precision(residuals)))
    return None


def _prior_precision(problem: Problem) -> np.ndarray:
    sd = (np.asarray(problem.high) - np.asarray(problem.low)) / float(problem.range_to_sigma)
    return np.diag(np.where(np.asarray(problem.covered) & (sd > 0), sd, np.inf) ** -2)


def _distinct(fits: Fits, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The best minimum and its rivals, to which a refit or the posterior may belong, and their ranks."""
    order = np.argsort(fits.rank, kind="stable")[: np.isfinite(np.asarray(fits.rank)).sum()]
    ranked = np.asarray(fits.parameters)[order]
    apart, kept = _APART * (np.asarray(problem.high) - np.asarray(problem.low)), [0]
    for at in range(1, len(ranked)):
        if (abs(ranked[kept] - ranked[at]) > apart).any(axis=1).all():
            kept.append(at)
    return ranked[kept[:_RIVALS]], np.asarray(fits.rank)[order][kept[:_RIVALS]]


def _within_reach(misfits: np.ndarray, residuals: Residuals) -> np.ndarray:
    """Which minima a refit could prefer to the first.

    The root of a misfit is a distance, so moving every value by its error changes it by at most the root of
    the errors' own misfit. A gap closes by twice that, and a third share allows for weights that vary.
    """
    reach = np.sqrt(residuals.weight @ residuals.error**2)
    return np.sqrt(misfits) <= np.sqrt(misfits[0]) + 3 * reach
