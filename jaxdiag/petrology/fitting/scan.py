"""The misfit everywhere, since a missed phase is a step that no gradient can see."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdiag._core.blocks import padded_blocks
from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import for_many_calls
from jaxdiag.misfit import Misfit, Problem
from jaxdiag.petrology.comparison import Search

BLOCK = 2048
_POINTS = 40_000
STARTS = 16


class Scan(NamedTuple):
    """Arrays with the grid's axes, or shaped (point,) if the points form no grid."""

    points: np.ndarray
    """With the conditions along one more axis."""
    places: np.ndarray
    """What the forward model takes for each."""
    misfit: Misfit
    log_prior: np.ndarray

    @property
    def pressure(self) -> np.ndarray:
        return self.points[..., 0]

    @property
    def temperature(self) -> np.ndarray:
        return self.points[..., 1]

    def conditions(self, at: Any) -> np.ndarray:
        return self.points.reshape(-1, self.points.shape[-1])[at]

    def within(self, problem: Problem) -> np.ndarray:
        """Which points are within the problem's ranges."""
        return ((self.points >= np.asarray(problem.low)) & (self.points <= np.asarray(problem.high))).all(-1)


def at_nodes(search: Search) -> Scan:
    """All of the grid's own points."""
    conditions, nodes = search.grid.conditions, search.grid.nodes()
    if nodes is None:
        numbers = np.arange(len(conditions), dtype=float)
        return scored(search.problem, conditions, np.broadcast_to(numbers[:, None], conditions.shape))
    return scored(search.problem, conditions[nodes])


def within_ranges(search: Search) -> Scan:
    """Nodes and points between them: two phases on opposite corners of a cell are together only inside it."""
    problem = search.problem
    ends = zip(search.grid.conditions.T, problem.low.tolist(), problem.high.tolist(), strict=True)
    axes = [np.unique(np.clip(np.append(values, [low, high]), low, high)) for values, low, high in ends]
    count = np.prod([len(axis) for axis in axes])
    parts = int(np.clip((_POINTS / count) ** (1 / len(axes)), 2, 32))
    fine = (np.interp(np.arange((len(x) - 1) * parts + 1) / parts, np.arange(len(x)), x) for x in axes)
    return scored(problem, np.stack(np.meshgrid(*fine, indexing="ij"), axis=-1))


@partial(jit, effort=for_many_calls)
def _block(problem: Problem, places: Any, conditions: Any) -> tuple[Misfit, Any]:
    return jax.vmap(problem.misfit)(places), jax.vmap(problem.log_prior)(conditions)


def scored(problem: Problem, points: np.ndarray, places: np.ndarray | None = None) -> Scan:
    conditions = points.reshape(-1, points.shape[-1])
    places = conditions if places is None else places
    rows = padded_blocks(np.arange(len(places)), BLOCK)
    blocks = [_block(problem, places[block], conditions[block]) for block in rows]
    shape = points.shape[:-1]
    found = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(places)].reshape(shape), *blocks)
    return Scan(points, places, *found)


def best_minima(values: np.ndarray) -> np.ndarray:
    """Starts: the lowest local minima, and then the lowest other points. Forbidden ones are +inf."""
    lowest = np.argsort(values, axis=None, kind="stable")[: np.isfinite(values).sum()]
    is_minimum = (values == _least_nearby(values)).ravel()
    chosen = list(dict.fromkeys([*lowest[is_minimum[lowest]][: STARTS - 4], *lowest[:STARTS]]))
    return np.resize(chosen[:STARTS], STARTS)


def _least_nearby(values: np.ndarray) -> np.ndarray:
    """Of each point and its neighbours. SciPy's filter would take a fifth of a second to import."""
    least = np.pad(values, 1, mode="edge")
    for axis in range(values.ndim):
        least = np.minimum.reduce([least.take(range(at, at + values.shape[axis]), axis) for at in range(3)])
    return least
