"""Notes on a fit of pressure and temperature."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxdiag._core.status import Status
from jaxdiag._core.text import listing
from jaxdiag.petrology import Inversion
from jaxdiag.petrology.comparison import AXES
from jaxdiag.petrology.inversion import bayes_use
from jaxdiag.report.rocks.verdicts import LEAST_EXTRANEOUS, extraneous_phases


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
        f"{name} ({share:.2%})" for name, share in extraneous_phases(fit) if share < LEAST_EXTRANEOUS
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
