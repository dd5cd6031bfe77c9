"""Run a function of one variable over many."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def map_variables(function: Callable[[Array], Any], draws: Float[Array, "variable n"], width: int) -> Any:
    """``vmap`` over variables, a block at a time. ``width`` counts the arrays of n values each one makes.

    A block stays within a CPU's cache, or a small part of a GPU's memory.
    """
    count, n = draws.shape
    budget = 2**18 if jax.default_backend() == "cpu" else 2**25
    blocks = math.ceil(count / max(2, budget // (n * max(1, width))))
    if blocks <= 1:
        return jax.vmap(function)(draws)
    size = math.ceil(count / blocks)
    padded = jnp.pad(draws, [(0, blocks * size - count), (0, 0)])  # a ragged last block would compile twice
    return jax.tree.map(lambda leaf: leaf[:count], jax.lax.map(function, padded, batch_size=size))
