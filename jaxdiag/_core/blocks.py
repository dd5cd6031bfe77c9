"""Run a function of one variable over many."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdiag._core.inputs import as_rows


def map_variables(function: Callable[[Any], Any], rows: Any, width: int) -> Any:
    """``vmap`` over variables, a block at a time. ``width`` counts the copies of its draws that each makes.

    ``rows`` is the draws, with one variable for each row, or a tuple that starts with them.
    A block stays within a CPU's cache, or a small part of a GPU's memory.
    """
    count, *sample_shape = jax.tree.leaves(rows)[0].shape
    blocks, size = _division(count, math.prod(sample_shape), width)
    if blocks <= 1:
        return jax.vmap(function)(rows)

    def pad(leaf: Array) -> Array:  # a ragged last block would compile twice, and zeros may have no gradient
        padded = jnp.pad(leaf, [(0, blocks * size - count)] + [(0, 0)] * (leaf.ndim - 1), "edge")
        return padded.reshape(blocks, size, *leaf.shape[1:])

    results = jax.lax.map(jax.vmap(function), jax.tree.map(pad, rows))
    return jax.tree.map(lambda leaf: leaf.reshape(blocks * size, *leaf.shape[2:])[:count], results)


def map_pooled(function: Callable[[Array], Any], draws: Array, width: int) -> Any:
    """The same over each variable's pooled draws, with no transposed copy of all the (chain, draw, ...)."""
    rows = as_rows(draws)
    blocks, size = _division(len(rows), rows.shape[1], width)
    if blocks <= 1:
        return jax.vmap(function)(rows)
    columns = jax.lax.stop_gradient(draws).reshape(rows.shape[::-1])
    starts = np.minimum(size * np.arange(blocks), len(rows) - size)  # the last may overlap its neighbour

    def run(block: tuple[Array, Array]) -> Any:
        # The barriers make XLA copy the slice and then transpose it in the cache, which is far quicker.
        sliced = jax.lax.optimization_barrier(jax.lax.dynamic_slice_in_dim(columns, block[0], size, axis=1))
        flat = jax.lax.optimization_barrier(_unless_differentiated(sliced.T, block[1]).ravel())
        return jax.vmap(function)(flat.reshape(size, -1))

    places = (starts[:, None] + np.arange(size)).astype(np.int32)
    results = jax.lax.map(run, (places[:, 0], rows[places]))
    firsts = np.unique(places, return_index=True)[1]
    return jax.tree.map(lambda leaf: leaf.reshape(places.size, *leaf.shape[2:])[firsts], results)


@jax.custom_jvp
def _unless_differentiated(sliced: Array, copied: Array) -> Array:
    """A slice's gradient would fill a whole array for each block. Without one, the copy is never made."""
    return sliced


_unless_differentiated.defjvp(lambda values, tangents: (values[1], tangents[1]))


def padded_blocks(rows: np.ndarray, size: int) -> np.ndarray:
    """Indices in blocks of one size, so that a kernel compiles once. The last fills its block."""
    return np.pad(rows, (0, -len(rows) % size), mode="edge").reshape(-1, size)


def _division(count: int, draws: int, width: int) -> tuple[int, int]:
    budget = 2**18 if jax.default_backend() == "cpu" else 2**25
    blocks = math.ceil(count / max(2, budget // (draws * max(1, width))))
    return blocks, math.ceil(count / max(1, blocks))
