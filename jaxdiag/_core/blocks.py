"""Run a function of one variable, or of a block of them, over many."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdiag._core.effort import is_in_large_job
from jaxdiag._core.fusion import laid_out, unless_differentiated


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


def map_blocks(function: Callable[..., Any], draws: Array, *rows: Any, width: int) -> Any:
    """``function(block, *rows)`` for blocks of (chain, draw, *event) draws, with no transposed copy of all.

    A block is shaped (variable, chain, draw), and ``rows`` have a row for each variable. So does each array
    that the function returns, and in the result that axis has the event shape.
    """
    chains, length, *event = draws.shape
    count = math.prod(event)
    columns = draws.reshape(chains * length, count)
    blocks, size = _division(count, chains * length, width)
    if blocks <= 1:
        results = function(laid_out(columns.T).reshape(count, chains, length), *rows)
        return jax.tree.map(lambda leaf: leaf.reshape((*event, *leaf.shape[1:])), results)

    def run(block: tuple[Array, Array, Any]) -> Any:
        start, copied, own_rows = block
        # The barrier makes XLA copy the slice and then transpose it in the cache, which is far quicker.
        sliced = jax.lax.optimization_barrier(jax.lax.dynamic_slice_in_dim(fixed, start, size, axis=1))
        return function(
            laid_out(unless_differentiated(sliced.T, copied)).reshape(size, chains, length), *own_rows
        )

    fixed = jax.lax.stop_gradient(columns)
    starts = np.minimum(size * np.arange(blocks), count - size)  # the last may overlap its neighbour
    places = (starts[:, None] + np.arange(size)).astype(np.int32)
    by_block = jax.tree.map(lambda leaf: leaf[places], (columns.T, rows))
    results = jax.lax.map(run, (places[:, 0], *by_block))
    firsts = np.unique(places, return_index=True)[1]

    def joined(leaf: Array) -> Array:
        flat = leaf.reshape(places.size, *leaf.shape[2:])
        return (flat if places.size == count else flat[firsts]).reshape((*event, *leaf.shape[2:]))

    return jax.tree.map(joined, results)


def padded_blocks(rows: np.ndarray, size: int) -> np.ndarray:
    """Indices in blocks of one size, so that a kernel compiles once. The last fills its block."""
    return np.pad(rows, (0, -len(rows) % size), mode="edge").reshape(-1, size)


def _division(count: int, draws: int, width: int) -> tuple[int, int]:
    """The number of blocks, and the variables in each."""
    values = draws * max(1, width)
    if jax.default_backend() != "cpu":
        most = max(2, 2**25 // values)
    elif is_in_large_job():  # it stays in one core's own cache
        most = max(1, 2**17 // values)
    else:  # the cores share it
        most = max(2, 2**18 // values)
    blocks = math.ceil(count / most)
    return blocks, math.ceil(count / max(1, blocks))
