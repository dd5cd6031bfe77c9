"""Set a sample against a grid: check that they can be compared, and give the problem to be solved."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxdiag._core.errors import InputError
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.text import listing
from jaxdiag.misfit import Observed, Predicted, Problem, problem
from jaxdiag.petrology import columns, components as component_rules, formulas
from jaxdiag.petrology.grids import Grid
from jaxdiag.petrology.interpolation import Assemblage, Cells, at_points, cells, interpolate
from jaxdiag.petrology.lattice import regular_part
from jaxdiag.petrology.matching import Names, match
from jaxdiag.petrology.options import SMALL_AMOUNT, Options
from jaxdiag.petrology.phase_names import in_the_grids_names
from jaxdiag.petrology.ranges import ranges
from jaxdiag.petrology.samples import Sample, Values, as_observed, relative_errors, values_observed


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """A grid as the forward model of one sample."""

    names: Names
    observed: Observed
    table: Cells | Assemblage

    def assemblage(self, place: Any) -> Assemblage:
        """A place is the conditions or, if the points form no grid, starts with a point's number."""
        if isinstance(self.table, Cells):
            return interpolate(self.table, *place)
        return jax.tree.map(lambda rows: rows[place[0].astype(jnp.int32)], self.table)

    def predicted(self, place: Any) -> Predicted:
        return match(self.names, self.observed, self.assemblage(place))


@dataclass(frozen=True, eq=False)
class Search(abc.ABC):
    """What one fit is of: a sample, or several that share their conditions."""

    name: str
    grid: Grid
    """With the observed phases in its first slots."""
    problem: Problem
    """In bar and K. If the points form no grid, its forward model takes the number of a point instead."""
    is_interpolated: bool
    options: Options
    notes: list[str]

    @property
    @abc.abstractmethod
    def members(self) -> Sequence["Comparison"]:
        """Each sample's own comparison."""

    @abc.abstractmethod
    def problem_for(self, observed: list[Observed]) -> Problem:
        """The same problem, with other observations for each sample."""

    def require_grid(self, what: str) -> None:
        if not self.is_interpolated:
            raise InputError(f"The points of {self.grid.name} form no grid, so there is no {what}.")

    def require_posterior(self) -> None:
        self.require_grid("posterior")
        self.problem.require_likelihood("A posterior")


@dataclass(frozen=True, eq=False)
class Comparison(Search):
    """Made by :func:`compare`."""

    names: Names
    components: list[str]
    units: str | None
    """What the analyses were read as, if any are compared."""
    model: Model
    is_relative: np.ndarray
    """Which errors were stated as shares, shaped (phase, component + 1), with the modes' last."""
    untested: np.ndarray
    """Which values are traces that the model never puts in their phase, shaped (phase, component)."""

    @property
    def members(self) -> Sequence["Comparison"]:
        return (self,)

    def problem_for(self, observed: list[Observed]) -> Problem:
        return replace(self.problem, observed=observed[0])


@kernel_settings()
def compare(sample: Sample | Values, grid: Grid, options: Options | None = None) -> Comparison:
    """Arrays follow JAX's precision, so call it under ``jax.enable_x64`` for float64."""
    options = options or Options()
    grid, notes = regular_part(grid)
    if isinstance(sample, Values) and not grid.columns:
        sample = columns.as_sample(sample, grid)
    if isinstance(sample, Values):
        grid, remarks = columns.of_columns(sample, grid)
        notes += remarks
        phases, components = list(sample.values), ["value"]
        observed = values_observed(sample, options.error_floor)
    else:
        sample, grid, components = _analyses(sample, grid, options, notes)
        phases = [phase.name for phase in sample.phases]
        observed = as_observed(sample, components, error_floor=options.error_floor)
        if sample.formula and not formulas.by_ratios(components, grid):
            observed = replace(observed, normalise=False)
    _check_errors(observed, phases, components, options)

    grid = grid.with_first(phases)
    names = _names(sample, phases, grid, options)
    model = Model(names, observed, _table(grid, names, components))
    low, high = ranges(sample, grid, options, notes)
    posed = problem(
        Partial(Model.predicted, model),
        observed,
        low,
        high,
        scoring=options.scoring,
        range_to_sigma=options.range_to_sigma,
        covered=np.array([True, True, *(options.prior_on_unmeasured for _ in grid.unmeasured)]),
        allow_missing=options.allow_missing,
    )
    untested = component_rules.unmodelled_traces(observed, phases, components, grid)
    if traces := [f"{components[column]} in {phases[row]}" for row, column in np.argwhere(untested)]:
        notes.append(
            f"The model never has these traces, so the test of fit leaves them out: {listing(traces, 20)}."
        )
    return Comparison(
        name=sample.name,
        grid=grid,
        problem=replace(posed, forward_mode=True),
        is_interpolated=isinstance(model.table, Cells),
        options=options,
        notes=notes,
        names=names,
        components=components,
        units=sample.units if components else None,
        model=model,
        is_relative=relative_errors(sample, components),
        untested=untested,
    )


def _analyses(
    sample: Sample, grid: Grid, options: Options, notes: list[str]
) -> tuple[Sample, Grid, list[str]]:
    """The sample and the grid in the same terms, and the components that are compared."""
    if not grid.phases:
        raise InputError(
            f"{grid.name} does not hold every phase's mode, and its columns do not say what they hold. "
            "Give a table headed column,value,error for some of: "
            f"{listing(name for name, _ in grid.columns)}."
        )
    notes += component_rules.check_unmeasured(sample, grid)
    sample, remarks = in_the_grids_names(sample, grid, options)
    notes += remarks
    if sample.formula:
        grid, remarks = formulas.in_formulas(sample, grid)
        components = list(grid.components)
    else:
        sample = component_rules.with_the_grids_iron(sample, grid, options)
        components, remarks = component_rules.compared_oxides(sample, grid, options)
    notes += remarks
    for phase in sample.phases if grid.components else ():
        if phase.oxides and not any(phase.oxides[key].value for key in components if key in phase.oxides):
            raise InputError(
                f"No oxide of {phase.name!r} can be compared with the grid's: {listing(grid.components, 20)}."
            )
    return sample, grid, components


def _names(sample: Sample | Values, phases: list[str], grid: Grid, options: Options) -> Names:
    if isinstance(sample, Values):
        return Names(phases, grid.phases, form=options.composition_form)
    if options.extraneous == "mass" and grid.mass is None:
        raise InputError(f"{grid.name} has no mass fractions, so take extraneous phases by volume.")
    allowance = SMALL_AMOUNT if sample.complete else 1.0
    if options.w_extra is not None:  # which asks for MC_fit's own score
        allowance = 0.0
    return Names(
        phases, grid.phases, options.saturated, options.composition_form, options.extraneous, allowance
    )


def _table(grid: Grid, names: Names, components: list[str]) -> Cells | Assemblage:
    """With only what the score reads, since a refit's time goes in fetching cells."""
    lean = grid if names.extraneous == "mass" else replace(grid, mass=None)
    kept = max(1, sum(phase in names.observed for phase in grid.phases))
    if grid.nodes() is not None:
        return cells(lean, kept=kept, components=components)
    return jax.device_put(at_points(lean, kept, components))


def _check_errors(observed: Observed, phases: list[str], components: list[str], options: Options) -> None:
    def refuse(what: str) -> InputError:
        return InputError(
            f"wChi divides by each error, but that of {what} is 0 or missing. Give one, or pass "
            "--error-floor."
        )

    if options.composition_form == "wChi":
        is_counted = np.asarray(observed.measured) & (np.asarray(observed.composition) > 0)
        for phase, component in np.argwhere(is_counted & ~(np.asarray(observed.error) > 0)):
            raise refuse(
                repr(phases[phase]) if observed.is_plain else f"{components[component]} in {phases[phase]!r}"
            )
    if options.mode_form == "wChi" and observed.mode_error is not None:
        for phase in np.flatnonzero(np.asarray(observed.mode_error) <= 0):
            raise refuse(f"the mode of {phases[phase]!r}")
