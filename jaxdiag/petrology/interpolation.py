"""A grid's phases between its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdiag._core.errors import InputError
from jaxdiag._core.settings import kernel_settings
from jaxdiag.petrology.grids import Grid

_MOST_LIMBS = 5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Assemblage:
    """The phases in each of a grid's slots. Where the model is undefined, the fractions are NaN."""

    volume: Float[Array, "... slot"]
    mass: Float[Array, "... slot"] | None
    composition: Float[Array, "... kept component"]
    """Of the first slots, or all of them."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cells:
    """Made by :func:`cells`."""

    pressure: Float[Array, " pressure"]
    temperature: Float[Array, " temperature"]
    corners: Assemblage
    """With leading axes (pressure, temperature, 4), in which each slot holds one limb of a solvus."""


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
    rows = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, :-1], nodes[1:, 1:]], axis=-1)
    slots = np.tile(np.arange(len(grid.phases)), (*rows.shape, 1))
    for name in set(grid.phases):
        if len(limbs := np.array(grid.slots_of(name))) > 1:
            slots[..., limbs] = limbs[_paired(grid, limbs, rows)]
    corners = jax.tree.map(
        lambda table: table[rows[..., None], slots[..., : table.shape[1]]],
        at_points(grid, kept, components),
    )
    return jax.device_put(Cells(grid.pressure[nodes[:, 0]], grid.temperature[nodes[0]], corners))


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
        np.take_along_axis(moles, leader[..., None], 2),
        np.take_along_axis(present, leader, 2),
    )
    orders = np.array(list(permutations(range(len(limbs)))))

    def cost(order: np.ndarray) -> np.ndarray:
        distance = abs(moles[..., order, :] - lead_moles).sum(axis=-1)
        return np.where(present[..., order], np.where(lead_present, distance, 1e3), 0).sum(axis=-1)

    return orders[np.argmin([cost(order) for order in orders], axis=0)]


@kernel_settings()
def interpolate(cells: Cells, pressure: Any, temperature: Any) -> Assemblage:
    """The phases at one pressure and temperature, by bilinear interpolation. Use ``vmap`` for many.

    An absent phase has a mode of 0, and a composition is averaged over the corners that have the phase.
    Beyond the grid, and next to a failed node, the modes are NaN.
    """
    if np.ndim(pressure) or np.ndim(temperature):
        raise InputError("interpolate takes one pressure and one temperature. Use jax.vmap for many.")
    (row, u, within_rows), (column, v, within_columns) = (
        locate(cells.pressure, pressure),
        locate(cells.temperature, temperature),
    )
    corners = jax.tree.map(lambda table: table[row, column], cells.corners)
    weights = [(1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v]
    failed = jnp.isnan(corners.volume[:, 0])
    defined = within_rows & within_columns & ~(failed & (jnp.stack(weights) > 0)).any()

    def modes(table: Array) -> Array:
        blend = sum(
            w * jnp.where(bad, 0.0, corner) for w, bad, corner in zip(weights, failed, table, strict=True)
        )
        return jnp.where(defined, blend, jnp.nan)

    kept = corners.composition.shape[1]
    shares = [jnp.where(corner[:kept] > 0, w, 0.0) for w, corner in zip(weights, corners.volume, strict=True)]
    total = shares[0] + shares[1] + shares[2] + shares[3]
    scale = 1 / jnp.where(total > 0, total, 1.0)
    composition: Any = sum(
        (w * scale)[:, None] * corner for w, corner in zip(shares, corners.composition, strict=True)
    )
    return Assemblage(
        modes(corners.volume), None if corners.mass is None else modes(corners.mass), composition
    )


def locate(axis: Array, value: Any) -> tuple[Array, Array, Array]:
    """The cell, the share of the way across it, and whether the value is on the axis at all."""
    value = jnp.asarray(value).astype(axis.dtype)
    within = (value >= axis[0]) & (value <= axis[-1])
    value = jnp.where(within, value, axis[0])
    cell = (axis[1:-1] <= value).sum(dtype=jnp.int32)
    return cell, (value - axis[cell]) / (axis[cell + 1] - axis[cell]), within
