"""A grid's phases between its nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdiag._core.division import quotient, reciprocal
from jaxdiag._core.errors import InputError
from jaxdiag._core.fusion import inlined
from jaxdiag._core.ordering import take_along
from jaxdiag._core.settings import kernel_settings
from jaxdiag.petrology.grids import Grid, check_size

_MOST_LIMBS = 5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Assemblage:
    """The phases in each of a grid's slots. Where the model is undefined, the fractions are NaN."""

    volume: Float[Array, "... slot"]
    mass: Float[Array, "... slot"] | None
    composition: Float[Array, "... kept component"]
    """Of the first slots, or all of them."""
    presence: Float[Array, "... slot"] | None = None
    """Between nodes, the weight of those that have the phase."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cells:
    """Made by :func:`cells`."""

    pressure: Float[Array, " pressure"]
    temperature: Float[Array, " temperature"]
    corners: Assemblage
    """With the grid's axes, and then one of corners, in which each slot holds one limb of a solvus."""
    unmeasured: tuple[Array, ...] = ()
    """The values on a stack's other axes."""


def at_points(grid: Grid, kept: int | None = None, components: Sequence[str] | None = None) -> Assemblage:
    """A grid's own points. Compositions are of its first ``kept`` slots, over these components."""
    chosen = [grid.components.index(name) for name in (grid.components if components is None else components)]
    arrays: Any = grid.volume, grid.mass, grid.composition[:, :kept][..., chosen]
    return Assemblage(*arrays)


def cells(grid: Grid, *, kept: int | None = None, components: Sequence[str] | None = None) -> Cells:
    """Prepare a grid for :func:`interpolate`. Limbs of a solvus are paired by composition in each cell."""
    nodes = grid.nodes()
    if nodes is None:
        raise InputError(f"The points of {grid.name} do not form a grid, so they cannot be interpolated.")
    sides = product((slice(None, -1), slice(1, None)), repeat=nodes.ndim)
    rows = np.stack([nodes[corner] for corner in sides], axis=-1)
    check_size(rows.size // 4, len(grid.phases[:kept]), len(components or grid.components))
    slots = np.tile(np.arange(len(grid.phases)), (*rows.shape, 1))
    for name in set(grid.phases):
        if len(limbs := np.array(grid.slots_of(name))) > 1:
            slots[..., limbs] = limbs[_paired(grid, limbs, rows)]
    corners = jax.tree.map(
        lambda table: table[rows[..., None], slots[..., : table.shape[1]]],
        at_points(grid, kept, components),
    )
    pressure, temperature, *unmeasured = map(np.unique, grid.conditions.T)
    tables: Any = pressure, temperature, corners, tuple(unmeasured)
    return jax.device_put(Cells(*tables))


def _paired(grid: Grid, limbs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each corner, the order of its limbs that is nearest to the corner with the most."""
    if len(limbs) > _MOST_LIMBS:
        raise InputError(
            f"{grid.phases[limbs[0]]} is predicted {len(limbs)} times at once, past the limit of "
            f"{_MOST_LIMBS}."
        )
    moles = grid.composition[:, limbs] if grid.components else np.nan_to_num(grid.volume[:, limbs, None])
    if grid.components:
        moles = moles / np.maximum(abs(moles).sum(axis=-1, keepdims=True), 1e-300)
    moles, present = moles[rows], (grid.volume[:, limbs] > 0)[rows]
    leader = present.sum(axis=-1).argmax(axis=-1)[..., None, None]
    lead_moles, lead_present = (
        np.take_along_axis(moles, leader[..., None], -3),
        np.take_along_axis(present, leader, -2),
    )
    orders = np.array(list(permutations(range(len(limbs)))))

    def cost(order: np.ndarray) -> np.ndarray:
        distance = abs(moles[..., order, :] - lead_moles).sum(axis=-1)
        return np.where(present[..., order], np.where(lead_present, distance, 1e3), 0).sum(axis=-1)

    return orders[np.argmin([cost(order) for order in orders], axis=0)]


@kernel_settings()
@inlined()
def interpolate(cells: Cells, pressure: Any, temperature: Any, *unmeasured: Any) -> Assemblage:
    """The phases at one pressure and temperature, by linear interpolation. Use ``vmap`` for many.

    A stack takes a value on each of its other axes too.
    An absent phase has a mode of 0, and a composition is averaged over the corners that have the phase.
    Beyond the grid, and next to a failed node, the modes are NaN.
    """
    axes, values = (
        (cells.pressure, cells.temperature, *cells.unmeasured),
        (pressure, temperature, *unmeasured),
    )
    if len(values) != len(axes) or any(map(np.ndim, values)):
        raise InputError(
            f"interpolate takes one value on each of the {len(axes)} axes. Use jax.vmap for many."
        )
    cell, across, within = _locate(axes, values)
    corners = jax.tree.map(lambda table: table[tuple(cell)], cells.corners)
    is_upper = np.array(list(product((False, True), repeat=len(axes)))).T
    weights: Any = math.prod(
        jnp.where(upper, share, 1 - share) for upper, share in zip(is_upper, across, strict=True)
    )
    failed = jnp.isnan(corners.volume[:, 0])
    defined = within.all() & ~(failed & (weights > 0)).any()

    def modes(table: Array) -> Array:
        blend = (weights[:, None] * jnp.where(failed[:, None], 0.0, table)).sum(axis=0)
        return jnp.where(defined, blend, jnp.nan)

    kept = corners.composition.shape[1]
    shares = jnp.where(corners.volume > 0, weights[:, None], 0.0)
    presence = shares.sum(axis=0)
    scale = reciprocal(jnp.where(presence > 0, presence, 1.0))
    composition = ((shares * scale)[:, :kept, None] * corners.composition).sum(axis=0)
    mass = None if corners.mass is None else modes(corners.mass)
    return Assemblage(modes(corners.volume), mass, composition, presence)


def _locate(axes: Sequence[Array], values: Sequence[Any]) -> tuple[Array, Array, Array]:
    """On each axis: the cell, the share of the way across it, and whether the value is on the axis at all."""
    longest = max(map(len, axes))
    # As rows of one table, the axes are compiled once for all.
    nodes = jnp.stack([jnp.pad(axis, (0, longest - len(axis)), "edge") for axis in axes])
    value = jnp.stack([jnp.asarray(each).astype(nodes.dtype) for each in values])
    within = (value >= nodes[:, 0]) & (value <= nodes[:, -1])
    value = jnp.where(within, value, nodes[:, 0])
    is_passed = (nodes[:, 1:] <= value[:, None]) & (nodes[:, 1:] < nodes[:, -1:])
    cell = is_passed.sum(axis=1, dtype=jnp.int32)
    lower, upper = take_along(nodes, cell[:, None] + np.arange(2, dtype=np.int32)).T
    return cell, quotient(value - lower, upper - lower), within
