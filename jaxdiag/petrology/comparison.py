"""Set a sample against a grid: check that they can be compared, and give the problem to be solved."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxdiag._core.errors import InputError
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.text import listing, suggestion
from jaxdiag.misfit import Observed, Predicted, Problem, problem
from jaxdiag.petrology import components as component_rules
from jaxdiag.petrology.grids import Grid, of_columns
from jaxdiag.petrology.interpolation import Assemblage, Cells, at_points, cells, interpolate
from jaxdiag.petrology.matching import Names, match
from jaxdiag.petrology.options import Options
from jaxdiag.petrology.oxides import oxide_named
from jaxdiag.petrology.phase_names import check_names
from jaxdiag.petrology.samples import Sample, Values, as_observed, values_observed

AXES = (("pressure", "bar"), ("temperature", "K"))


@dataclass(frozen=True, eq=False)
class Comparison:
    """Made by :func:`compare`."""

    name: str
    grid: Grid
    """With the observed phases in its first slots."""
    names: Names
    components: list[str]
    units: str | None
    """What the analyses were read as, if any are compared."""
    problem: Problem
    """In bar and K. If the points form no grid, its forward model takes the number of a point instead."""
    is_interpolated: bool
    options: Options
    notes: list[str]

    def require_grid(self, what: str) -> None:
        if not self.is_interpolated:
            raise InputError(f"The points of {self.grid.name} form no grid, so there is no {what}.")

    def require_posterior(self) -> None:
        self.require_grid("posterior")
        self.problem.require_likelihood("A posterior")


@kernel_settings()
def compare(sample: Sample | Values, grid: Grid, options: Options | None = None) -> Comparison:
    """Arrays follow JAX's precision, so call it under ``jax.enable_x64`` for float64."""
    options = options or Options()
    notes: list[str] = []
    units = None
    if isinstance(sample, Values):
        grid, phases, components = _value_grid(sample, grid), list(sample.values), ["value"]
        observed = values_observed(sample, options.error_floor)
    else:
        sample = _in_the_grids_names(sample, grid, options, notes)
        components = _components(sample, grid, options, notes)
        units = ("moles" if sample.molar else "wt%") if components else None
        phases = [phase.name for phase in sample.phases]
        observed = as_observed(sample, components, error_floor=options.error_floor)
    _check_errors(observed, phases, components, options)
    basis = options.extraneous if isinstance(sample, Sample) else "volume"
    if basis == "mass" and grid.mass is None:
        raise InputError(f"{grid.name} has no mass fractions, so take extraneous phases by volume.")

    grid = _with_first(grid, phases)
    names = Names(phases, grid.phases, options.saturated, options.composition_form, basis)
    is_interpolated = grid.nodes() is not None
    forward = _forward(grid, names, observed, components, is_interpolated)
    low, high = np.array([_range(sample, grid, options, *axis, notes) for axis in AXES]).T
    _check_searchable(sample.name, grid, low, high)
    posed = problem(
        forward,
        observed,
        low,
        high,
        scoring=options.scoring,
        range_to_sigma=options.range_to_sigma,
        allow_missing=options.allow_missing,
    )
    return Comparison(sample.name, grid, names, components, units, posed, is_interpolated, options, notes)


def _forward(grid: Grid, names: Names, observed: Observed, components: list[str], between: bool) -> Partial:
    """With only what the score reads, since a refit's time goes in fetching cells."""
    lean = grid if names.extraneous == "mass" else replace(grid, mass=None)
    kept = max(1, sum(phase in names.observed for phase in grid.phases))
    if between:
        return Partial(_between_nodes, names, observed, cells(lean, kept=kept, components=components))
    return Partial(_at_point, names, observed, jax.device_put(at_points(lean, kept, components)))


def _between_nodes(names: Names, observed: Observed, table: Cells, conditions: Any) -> Predicted:
    return match(names, observed, interpolate(table, conditions[0], conditions[1]))


def _at_point(names: Names, observed: Observed, table: Assemblage, number: Any) -> Predicted:
    return match(names, observed, jax.tree.map(lambda rows: rows[number[0].astype(jnp.int32)], table))


def _with_first(grid: Grid, phases: list[str]) -> Grid:
    order = sorted(range(len(grid.phases)), key=lambda slot: grid.phases[slot] not in phases)
    mass = None if grid.mass is None else grid.mass[:, order]
    slots = tuple(grid.phases[slot] for slot in order)
    return replace(
        grid, phases=slots, volume=grid.volume[:, order], mass=mass, composition=grid.composition[:, order]
    )


def _value_grid(values: Values, grid: Grid) -> Grid:
    columns = [name for name, _ in grid.columns]
    if not columns:
        raise InputError("A table of columns and values needs a werami .tab file as its grid.")
    for name in values.values:
        if name not in columns:
            raise InputError(f"{grid.name} has no column {name!r}. {suggestion(name, columns)}")
        if columns.count(name) > 1:
            raise InputError(
                f"{grid.name} has {columns.count(name)} columns named {name!r}. Rename them in its heading."
            )
    return of_columns(grid, list(values.values))


def _in_the_grids_names(sample: Sample, grid: Grid, options: Options, notes: list[str]) -> Sample:
    if sample.unmeasured:
        raise InputError(
            f"{sample.name!r} has the unmeasured_component {listing(sample.unmeasured)}, but a grid has one "
            "bulk composition, so its amount cannot be fitted. Fix it when you compute the grid, and "
            "remove it here."
        )
    if not grid.phases:
        raise InputError(
            f"{grid.name} does not hold every phase's mode, and its columns do not say what they hold. "
            "Give a table "
            f"headed column,value,error for some of: {listing(name for name, _ in grid.columns)}."
        )
    iron = component_rules.iron_names(replace(sample, bulk={}) if options.ignore_bulk else sample, grid)

    def renamed(oxides: Any) -> dict[str, Any]:
        # An iron column of zeros must not overwrite the one that takes its name.
        return {iron.get(key, key): oxides[key] for key in sorted(oxides, key=iron.__contains__)}

    phases = [
        replace(
            p,
            name=options.phases.get(p.name, p.name),
            oxides=renamed(p.oxides),
            not_analysed=[iron.get(key, key) for key in p.not_analysed],
        )
        for p in sample.phases
    ]
    notes += check_names([phase.name for phase in phases], grid, options)
    return replace(sample, phases=phases, bulk=renamed(sample.bulk))


def _components(sample: Sample, grid: Grid, options: Options, notes: list[str]) -> list[str]:
    varying = component_rules.open_components(grid)
    left_out = [*(varying or ()), *(oxide_named(name) or name for name in options.saturated)]
    if varying is None:
        notes.append("The grid's bulk composition changes from point to point.")
    if sample.bulk and (varying is None or grid.bulk is None or options.ignore_bulk):
        notes.append("The sample's bulk composition was not checked against the grid's.")
    elif sample.bulk:
        notes += component_rules.check_bulk(sample, grid, left_out)
    components, remarks = component_rules.measured_components(sample, grid, left_out)
    notes += remarks
    for phase in sample.phases if grid.components else ():
        if phase.oxides and not any(phase.oxides[key].value for key in components if key in phase.oxides):
            raise InputError(
                f"No oxide of {phase.name!r} can be compared with the grid's: {listing(grid.components, 20)}."
            )
    return components


def _check_errors(observed: Observed, phases: list[str], components: list[str], options: Options) -> None:
    def refuse(what: str) -> InputError:
        return InputError(
            f"wChi divides by each error, but that of {what} is 0 or missing. Give one, or pass "
            "--error-floor."
        )

    if options.composition_form == "wChi":
        counted = np.asarray(observed.measured) & (np.asarray(observed.composition) > 0)
        for phase, component in np.argwhere(counted & ~(np.asarray(observed.error) > 0)):
            raise refuse(
                f"{components[component]} in {phases[phase]!r}" if observed.normalise else repr(phases[phase])
            )
    if options.mode_form == "wChi" and observed.mode_error is not None:
        for phase in np.flatnonzero(np.asarray(observed.mode_error) <= 0):
            raise refuse(f"the mode of {phases[phase]!r}")


def _check_searchable(name: str, grid: Grid, low: np.ndarray, high: np.ndarray) -> None:
    """Points that form no grid are not interpolated, so the ranges must hold one."""
    conditions = np.column_stack([grid.pressure, grid.temperature])
    if grid.nodes() is None and not ((conditions >= low) & (conditions <= high)).all(axis=1).any():
        raise InputError(
            f"The points of {grid.name} form no grid, and none is within the ranges of {name!r}."
        )


def _range(
    sample: Sample | Values, grid: Grid, options: Options, axis: str, unit: str, notes: list[str]
) -> tuple[float, float]:
    first, last = getattr(grid, axis).min(), getattr(grid, axis).max()
    low, high = getattr(options, f"{axis}_range") or getattr(sample, f"{axis}_range") or (first, last)
    asked = f"The {axis} range, {low:g} to {high:g} {unit},"
    if not -math.inf < low <= high < math.inf:
        raise InputError(f"{asked} must be two numbers, the lower first.")
    slack = 1e-4 * last  # werami keeps just inside the range that it was given
    if low > last + slack or high < first - slack:
        raise InputError(f"{asked} is off the grid, which covers {first:g} to {last:g} {unit}.")
    cut = float(np.clip(low, first, last)), float(np.clip(high, first, last))
    if low < first - slack or high > last + slack:
        notes.append(f"{asked} runs off the grid, so only {cut[0]:g} to {cut[1]:g} {unit} was searched.")
    return cut
