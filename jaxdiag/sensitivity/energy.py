"""Σ cost × (running sum of the weights' slopes)², in a variable's order: the costly part of a sensitivity."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdiag._core.ordering import take
from jaxdiag._core.sums import in_runs, running_sum_of_runs, weighted_sums

_MANY_TERMS = 12
_STRIDE = 8


def _walks(terms: int) -> bool:
    """Whether to step along the draws with the terms as a vector, which stores no running sum.

    That keeps many terms inside a CPU's cache. A GPU would wait on each step.
    """
    return terms >= _MANY_TERMS and jax.default_backend() == "cpu"


def energy(
    slopes: Float[Array, "term n"],
    order: Int[Array, "end step"],
    gaps: Float[Array, "end step"],
    bend: Float[Array, "end step side"],
) -> Float[Array, "term side"]:
    """The sums run inward from each end, and a step costs its gap times its bend."""
    if _walks(len(slopes)):
        return jax.vmap(_walk, (None, 0, 0))(slopes.T, order, gaps[..., None] * bend).sum(axis=0).T

    order, gaps, bend = in_runs(order), in_runs(gaps), in_runs(jnp.moveaxis(bend, -1, 0))

    def of_term(slope: Array) -> Array:
        squares = jax.lax.optimization_barrier(running_sum_of_runs(take(slope, order)) ** 2 * gaps)
        return weighted_sums(squares.ravel(), bend.reshape(len(bend), -1).T)

    return jax.lax.map(of_term, slopes)  # with the terms as an axis, XLA would transpose every block


def _walk(
    by_draw: Array, order: Int[Array, " step"], cost: Float[Array, "step side"]
) -> Float[Array, "side term"]:
    def in_strides(values: Array) -> Array:  # the padding comes last, and costs nothing
        padded = jnp.pad(values, [(0, -len(values) % _STRIDE)] + [(0, 0)] * (values.ndim - 1))
        return padded.reshape(-1, _STRIDE, *values.shape[1:])

    def advance(sums: tuple[Array, Array], stride: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        behind, total = sums
        # A stride is summed apart first, so that float32 does not lose a long chain's small steps.
        within, added = jnp.zeros_like(behind), jnp.zeros_like(total)
        for draw, price in zip(*stride, strict=True):
            within += by_draw.at[draw].get(mode="promise_in_bounds", wrap_negative_indices=False)
            added += price[:, None] * (behind + within) ** 2
        return (behind + within, total + added), None

    start = jnp.zeros_like(by_draw[0]), jnp.zeros((cost.shape[1], by_draw.shape[1]), by_draw.dtype)
    return jax.lax.scan(advance, start, (in_strides(order), in_strides(cost)))[0][1]
