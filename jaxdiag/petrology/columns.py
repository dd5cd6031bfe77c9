"""Observed values by name: a grid's own columns, or quantities of its phases such as ``Grt_Mg``."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing, suggestion
from jaxdiag.petrology.formulas import FRACTIONS, quantity_named
from jaxdiag.petrology.grids import Grid
from jaxdiag.petrology.minerals import phases_for
from jaxdiag.petrology.samples import Phase, Sample, Values

_NUMBERED = re.compile(r"C\[(.+?)\d+\]")  # werami's name for a composition that the user defined
_SMALLEST_FIELD = 0.01  # of the nodes


def phase_and_quantity(heading: str) -> tuple[str, str] | None:
    """Of a heading such as ``Grt_Mg`` or ``XMg_Bt``."""
    if found := re.fullmatch(r"(.+?)[_ ]((?:[xX]_)?[^_ ]+)", heading):
        if quantity := quantity_named(found[2]):
            return found[1], quantity
        if quantity := quantity_named(found[1]):
            return found[2], quantity
    return None


def as_sample(values: Values, grid: Grid) -> Sample:
    """The analysed phases, which need not be all that the rock has."""
    phases: dict[str, dict[str, Any]] = defaultdict(dict)
    for heading, amount in values.values.items():
        if not (found := phase_and_quantity(heading)):
            raise InputError(
                f"{grid.name} holds phases, so {heading!r} must name a phase and a cation, as Grt_Mg does, "
                f"or one of {listing(FRACTIONS, 9)}. Other values need a grid with a column of that name."
            )
        phase, quantity = found
        if quantity in phases[phase]:
            raise InputError(f"{quantity} in {phase!r} is given twice.")
        phases[phase][quantity] = amount
    return Sample(values.name, [Phase(*each) for each in phases.items()], formula=True, complete=False)


def of_columns(values: Values, grid: Grid) -> tuple[Grid, list[str]]:
    """The observed columns as phases of one component, which are absent where they are NaN. And notes."""
    chosen, notes = _chosen(list(values.values), grid)
    table = np.column_stack([column for _, column in grid.columns])
    present = np.isfinite(table)
    failed = grid.failed | _holes(~present.any(axis=1), grid)
    return replace(
        grid,
        phases=tuple(values.values),
        components=("value",),
        volume=np.where(failed[:, None], np.nan, present[:, chosen]),
        mass=None,
        formula_units=None,
        composition=np.where(present, table, 0)[:, chosen, None],
        columns=(),
    ), notes


def _chosen(headings: list[str], grid: Grid) -> tuple[list[int], list[str]]:
    columns = [name for name, _ in grid.columns]
    if _in_the_same_order(headings, columns):
        pairs = listing(map(" = ".join, zip(headings, columns, strict=True)), 40)
        return list(range(len(columns))), [f"The grid's columns were taken in order: {pairs}."]
    for name in headings:
        if name not in columns:
            raise InputError(f"{grid.name} has no column {name!r}. {suggestion(name, columns)}")
        if columns.count(name) > 1:
            raise InputError(
                f"{grid.name} has {columns.count(name)} columns named {name!r}. Rename them in its heading."
            )
    return [columns.index(name) for name in headings], []


def _in_the_same_order(headings: list[str], columns: list[str]) -> bool:
    """IntersecT pairs ``Grt_Mg`` with ``C[Gt(W)1]`` by their places. Only the phases can be checked."""
    for heading, column in zip(headings, columns, strict=False):
        ours, theirs = phase_and_quantity(heading), _NUMBERED.fullmatch(column)
        if not (ours and theirs and (ours[0] == theirs[1] or phases_for(ours[0], [theirs[1]]))):
            return False
    return len(headings) == len(columns)


def _holes(blank: np.ndarray, grid: Grid) -> np.ndarray:
    """Which blank nodes are failures. A large patch that reaches an edge is a field that lacks the phases."""
    nodes = grid.nodes()
    if nodes is None:
        return np.zeros_like(blank)
    from scipy import ndimage  # it is slow to import, and most grids do not need it

    patches, _ = ndimage.label(blank[nodes])
    sizes = np.bincount(patches.ravel())
    at_edge = np.isin(patches, np.append(patches[[0, -1]], patches[:, [0, -1]]))
    is_field = at_edge & (sizes[patches] > max(1, _SMALLEST_FIELD * nodes.size))
    return blank & np.isin(np.arange(len(blank)), nodes[~is_field])
