"""The two directions in which a distance is taken: over x, and over −x."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def both_sides(ordered: Float[Array, " n"]) -> list[tuple[Float[Array, " n"], bool]]:
    """For each direction, the gap from each sorted draw to the next, and whether sums run in reverse.

    Each direction sums from its own end. One less the other's sum would lose a far tail to rounding.
    """
    gaps = jnp.diff(ordered)
    return [(jnp.pad(gaps, (0, 1)), False), (jnp.pad(gaps, (1, 0)), True)]


def equal_masses(x: Float[Array, " n"], reverse: bool) -> Float[Array, " n"]:
    """The share of equally weighted draws up to each sorted position."""
    counts = jnp.arange(1, x.size + 1, dtype=x.dtype)
    return (counts[::-1] if reverse else counts) / x.size
