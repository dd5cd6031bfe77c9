"""The misfit everywhere, since a missed phase is a step that no gradient can see."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import ndimage

from jaxdiag._core.blocks import padded_blocks
from jaxdiag._core.compiled import jit
from jaxdiag.misfit import Misfit, Problem
from jaxdiag.petrology.comparison import Comparison

_BLOCK = 2048
_POINTS = 40_000
_STARTS = 16


class Scan(NamedTuple):
    """Arrays shaped (pressure, temperature), or (point,) if the points form no grid."""

    pressure: np.ndarray
    temperature: np.ndarray
    places: np.ndarray
    """What the forward model takes for each."""
    misfit: Misfit
    log_prior: np.ndarray

    def conditions(self, at: Any) -> np.ndarray:
        return np.stack([self.pressure.ravel()[at], self.temperature.ravel()[at]], axis=-1)


def at_nodes(comparison: Comparison) -> Scan:
    """All of the grid's own points."""
    grid, nodes = comparison.grid, comparison.grid.nodes()
    if nodes is None:
        numbers = np.arange(len(grid.pressure), dtype=float)
        return _scored(comparison.problem, grid.pressure, grid.temperature, np.stack([numbers] * 2, axis=-1))
    return _scored(comparison.problem, grid.pressure[nodes], grid.temperature[nodes])


def within_ranges(comparison: Comparison) -> Scan:
    """Nodes and points between them: two phases on opposite corners of a cell are together only inside it."""
    problem, grid = comparison.problem, comparison.grid
    axes = []
    for values, low, high in zip(
        (grid.pressure, grid.temperature), problem.low.tolist(), problem.high.tolist(), strict=True
    ):
        axes.append(np.unique(np.clip(np.append(values, [low, high]), low, high)))
    parts = int(np.clip(np.sqrt(_POINTS / (len(axes[0]) * len(axes[1]))), 2, 32))
    fine = (np.interp(np.arange((len(x) - 1) * parts + 1) / parts, np.arange(len(x)), x) for x in axes)
    return _scored(problem, *np.meshgrid(*fine, indexing="ij"))


@jit
def _block(problem: Problem, places: Any, conditions: Any) -> tuple[Misfit, Any]:
    return jax.vmap(problem.misfit)(places), jax.vmap(problem.log_prior)(conditions)


def _scored(
    problem: Problem, pressure: np.ndarray, temperature: np.ndarray, places: np.ndarray | None = None
) -> Scan:
    conditions = np.column_stack([pressure.ravel(), temperature.ravel()])
    places = conditions if places is None else places
    rows = padded_blocks(np.arange(len(places)), _BLOCK)
    blocks = [_block(problem, places[block], conditions[block]) for block in rows]
    found = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(places)].reshape(pressure.shape), *blocks)
    return Scan(pressure, temperature, places, *found)


def best_minima(values: np.ndarray) -> np.ndarray:
    """Starts: the lowest local minima, and then the lowest other points. Forbidden ones are +inf."""
    lowest = np.argsort(values, axis=None, kind="stable")[: np.isfinite(values).sum()]
    is_minimum = (values == ndimage.minimum_filter(values, 3, mode="nearest")).ravel()
    chosen = list(dict.fromkeys([*lowest[is_minimum[lowest]][: _STARTS - 4], *lowest[:_STARTS]]))
    return np.resize(chosen[:_STARTS], _STARTS)
