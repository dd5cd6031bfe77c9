"""What stands in the way of trusting a fit of pressure and temperature, and what is only worth a note."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jaxdiag._core.status import UNDEFINED, Status
from jaxdiag._core.text import listing
from jaxdiag.petrology import Inversion
from jaxdiag.petrology.comparison import AXES
from jaxdiag.petrology.inversion import bayes_use

_LEVEL = 0.001
_WIDEST = 1000.0, 50.0  # bar and K: the usual accuracy of a thermobarometer
_TIE = 0.01
_LEAST_EXTRANEOUS = 0.02  # less is easily overlooked in a thin section
_LARGEST_ZERO = 0.02

Flag = tuple[str, str]


def flags(fit: Inversion, row: dict[str, Any], residuals: pd.DataFrame) -> Iterator[Flag]:
    """Verdicts with their reasons, the gravest first."""
    if not fit.found:
        yield "no-fit", nearest_miss(fit)
        return
    if missed := missed_phases(fit):
        yield "missed", f"The best fit lacks {listing(missed)}."
    if extra := [
        f"{name} ({share:.1%})" for name, share in extraneous_phases(fit) if share >= _LEAST_EXTRANEOUS
    ]:
        yield (
            "extraneous",
            f"The best fit has phases that were not observed: {listing(extra)}. Add them, or name a fluid "
            "with --saturated.",
        )
    yield from _edges(fit)
    yield from _failed_nearby(fit)
    if fit.status & Status.NOT_CONVERGED:
        yield "not-converged", "The search was still improving when it stopped."
    if fit.posterior and fit.posterior.status & int(UNDEFINED | Status.POOR_GRID):
        yield "not-converged", "The posterior could not be resolved. Narrow the ranges."
    yield from _poor_fit(fit, residuals)
    yield from _poorly_constrained(fit, row)
    yield from _straddling(fit)


def missed_phases(fit: Inversion) -> list[str]:
    pairs = zip(fit.comparison.names.observed, np.asarray(fit.details.predicted.matched), strict=True)
    return [name for name, matched in pairs if not matched]


def extraneous_phases(fit: Inversion) -> list[tuple[str, float]]:
    pairs = zip(
        fit.comparison.names.predicted, np.asarray(fit.details.predicted.extraneous).tolist(), strict=True
    )
    return sorted(((name, share) for name, share in pairs if share > 5e-5), key=lambda pair: -pair[1])


def nearest_miss(fit: Inversion) -> str:
    pressure, temperature = fit.conditions
    return (
        f"No point in the ranges has every observed phase. The nearest, at {pressure:,.0f} bar and "
        f"{temperature:.0f} K, lacks {listing(missed_phases(fit))}. Widen the ranges, leave out a phase that "
        "is not in equilibrium, or pass --allow-missing."
    )


def _edges(fit: Inversion) -> Iterator[Flag]:
    searched = fit.scan.conditions(np.flatnonzero(fit.searched))
    for (axis, unit), value, low, high in zip(
        AXES, fit.conditions, searched.min(0), searched.max(0), strict=True
    ):
        if high > low and min(value - low, high - value) <= 1e-6 * (high - low):
            yield (
                "edge",
                f"The best fit is on the edge of the {axis} range, at {value:,.6g} {unit}, so the true one "
                "may lie beyond. Widen the range, or the grid.",
            )


def _corners(fit: Inversion) -> np.ndarray:
    """The nodes around the best fit."""
    grid, nodes = fit.comparison.grid, fit.comparison.grid.nodes()
    if nodes is None:
        return np.zeros(0, int)
    axes = grid.pressure[nodes[:, 0]], grid.temperature[nodes[0]]
    places = [
        np.interp(value, axis, np.arange(len(axis))) for value, axis in zip(fit.conditions, axes, strict=True)
    ]
    # A fit on a grid line belongs to the cells on both sides.
    return nodes[
        tuple(slice(max(int(np.floor(at - 1e-3)), 0), int(np.ceil(at + 1e-3)) + 1) for at in places)
    ].ravel()


def _failed_nearby(fit: Inversion) -> Iterator[Flag]:
    if fit.comparison.grid.failed[_corners(fit)].any():
        yield (
            "failed-nodes",
            "The best fit lies against a node where the minimiser failed, which may hide a better one.",
        )


def _straddling(fit: Inversion) -> Iterator[Flag]:
    grid, corners = fit.comparison.grid, _corners(fit)
    present = grid.volume[corners[~grid.failed[corners]]] > 0
    if changing := [
        name
        for name in dict.fromkeys(grid.phases)
        if len(set(present[:, grid.slots_of(name)].sum(axis=1))) > 1
    ]:
        yield (
            "phase-boundary",
            f"The best fit's cell straddles a boundary of {listing(changing)}, where interpolation is "
            "rough. A finer grid would place it better.",
        )


def _poor_fit(fit: Inversion, residuals: pd.DataFrame) -> Iterator[Flag]:
    zeros = residuals[(residuals["observed"] == 0) & (residuals["predicted"] > _LARGEST_ZERO)]
    if names := [f"{row.quantity} in {row.phase}" for row in zeros.itertuples()]:
        advice = "If it was not analysed, write n.a. in a table."
        yield (
            "poor-fit",
            f"Not listed, and so taken as 0, but predicted at over 2%: {listing(names)}. {advice}",
        )
    if not fit.has_errors:
        yield "no-errors", "Errors are missing or 0, so the fit is untested and has no uncertainty."
        return
    total, freedom = fit.goodness
    if freedom and total > special.chdtri(freedom, _LEVEL):
        worst = residuals.loc[residuals["residual"].abs().idxmax()]
        yield (
            "poor-fit",
            f"The residuals are {np.sqrt(total / freedom):.1f} times their errors (χ² = {total:,.0f} on "
            f"{freedom} degrees of freedom), so the uncertainty is too small. The worst is "
            f"{listing([worst['quantity']])} in {listing([worst['phase']])}. Check the analyses and units, "
            "or allow for the model with --error-floor.",
        )


def _poorly_constrained(fit: Inversion, row: dict[str, Any]) -> Iterator[Flag]:
    """Refits cannot move on a flat misfit, so the points that tie with the best count too."""
    problem = fit.comparison.problem
    ties = fit.allowed & (fit.scan.misfit.total <= (1 + _TIE) * row["misfit"] + 1e-12)
    tied = np.vstack([fit.conditions, fit.scan.conditions(np.flatnonzero(ties))])
    widths = np.asarray(problem.high) - np.asarray(problem.low)
    for at, (axis, unit) in enumerate(AXES):
        key = unit.lower()
        spans = {
            "its 95% interval is": (row[f"{axis}_low_{key}"], row[f"{axis}_high_{key}"]),
            "the misfit is within 1% of its least from": (tied[:, at].min(), tied[:, at].max()),
        }
        for words, (low, high) in spans.items():
            if widths[at] and high - low > min(_WIDEST[at], widths[at] / 2):
                yield (
                    "poorly-constrained",
                    f"{axis.capitalize()} is poorly constrained: {words} {low:,.0f} to {high:,.0f} {unit}.",
                )
                break


def remarks(fit: Inversion, row: dict[str, Any]) -> Iterator[str]:
    """What a reader should know, but which fails nothing."""
    comparison, grid = fit.comparison, fit.comparison.grid
    yield from comparison.notes
    if failed := int(grid.failed.sum()):
        yield (
            f"The minimiser failed at {failed:,} of {len(grid.failed):,} nodes. They and the cells "
            "around them were left out."
        )
    if not comparison.is_interpolated:
        yield (
            f"The {len(grid.failed):,} points form no grid, so this is the best of them, with no "
            "interpolation or uncertainty."
        )
    for (axis, _), low, high in zip(
        AXES, comparison.problem.low.tolist(), comparison.problem.high.tolist(), strict=True
    ):
        if low == high:
            yield f"{axis.capitalize()} has only one value here, so it was not fitted."
    if not fit.found:
        return
    if scarce := [
        f"{name} ({share:.2%})" for name, share in extraneous_phases(fit) if share < _LEAST_EXTRANEOUS
    ]:
        yield f"Predicted in small amounts, but not observed: {listing(scarce)}."
    yield from _order_remarks(row)
    yield from _uncertainty_remarks(fit, row)


def _uncertainty_remarks(fit: Inversion, row: dict[str, Any]) -> Iterator[str]:
    comparison, options = fit.comparison, fit.comparison.options
    if fit.refits is not None and (lost := comparison.options.refits - row["refits"]):
        yield f"{lost:,} refits found no answer, and were left out."
    if fit.influence is not None and fit.influence.status & int(Status.NO_DERIVATIVE):
        yield (
            "The best fit is on a grid line, an edge or a flat misfit, so it has no derivative in the "
            "analyses."
        )
    weights = {
        options.w_composition,
        options.w_mode,
        *np.asarray(comparison.problem.observed.weight).tolist(),
    }
    if fit.posterior and weights - {0, 1}:
        yield (
            "A weight of w divides the errors by √w in the posterior, so its sd is not that of the "
            "errors given."
        )
    if options.model_error and not row["uncertainty"]:
        yield "There is no analytical uncertainty to add the model's error to."
    if (use := bayes_use(comparison)) or fit.posterior is not None:
        pressure, temperature = (np.asarray(comparison.problem.low) + np.asarray(comparison.problem.high)) / 2
        role = {
            "rank": "The Bayes score ranked the minima. It",
            "objective": "The Bayes score was maximised. It",
            None: "The posterior's prior",
        }
        yield (
            f"{role[use]} assumes that the truth is near the ranges' centre, {pressure:,.0f} bar and "
            f"{temperature:.0f} K."
        )


def _order_remarks(row: dict[str, Any]) -> Iterator[str]:
    """A term of 0 is out of no order."""
    rest = max(row["composition"], row["mode"])
    if 0 < row["missed"] <= max(row["extraneous"], rest):
        yield (
            "The terms are out of order (missed > extraneous > the rest): a missed phase costs less "
            "than another term. Raise --w-missing, unless that is meant."
        )
    if row["extraneous_phases"] and 0 < row["extraneous"] <= rest:
        yield (
            "The terms are out of order (missed > extraneous > the rest): extraneous phases cost less "
            "than compositions or modes. Raise --w-extra, unless they are too scarce to be seen."
        )
