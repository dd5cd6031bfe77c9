"""The curvature of the squared distance, from one variable's draws."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdiag._core.ordering import fast_order, take
from jaxdiag._core.sums import in_runs, running_sum, running_sum_of_runs, weighted_sums
from jaxdiag.sensitivity.divergence import Divergence, curvature

Steps = Float[Array, "end step side"]
"""For each gap between sorted draws, from each end; and for the distance over x, then over −x."""
_MANY_TERMS = 12
_STRIDE = 8


def squared_slope(
    x: Float[Array, " n"],
    weights: Array | None,
    slopes: Float[Array, "term n"],
    divergence: Divergence,
) -> tuple[Float[Array, " term"], Float[Array, ""]]:
    """½ ∂²d²/∂t² for each term, and its ratio to the chance variance when a clean x is unrelated to it.

    By the chain rule only the divergence's curvature and the weights' slope survive at t = 0.
    """
    order = fast_order(x, within=(-2.0, 2.0))  # with room for rounding
    # Sums run inward from both ends, since one from the far end would lose a tail to rounding.
    steps = x.size // 2 if weights is None else x.size - 1
    inward = jnp.stack([order[: steps + 1], order[::-1][: steps + 1]])
    ordered = jax.lax.optimization_barrier(take(x, inward))  # or XLA would gather again for each use
    gaps = jax.lax.optimization_barrier(jnp.diff(ordered) * jnp.array([[1], [-1]], x.dtype))
    p, spread, counted = (
        _equal_masses(x.size, x.dtype) if weights is None else _weighted_masses(take(weights, inward[:, :-1]))
    )
    bend = counted * curvature(divergence, p)
    per_gap = jnp.dstack([counted * p, bend * spread]).reshape(-1, 4)
    mass, chance = weighted_sums(gaps.ravel(), per_gap).reshape(2, 2)
    area = jnp.maximum(4 * mass, float(jnp.finfo(x.dtype).tiny) ** 0.4)
    return (_energy(slopes, inward[:, :-1], gaps, bend) / area).max(axis=-1), (chance / area).max()


def _equal_masses(size: int, dtype: np.dtype) -> tuple[Steps, Steps, Steps]:
    """As :func:`_weighted_masses`. The slopes add up to 0, so each half of the draws serves both sides."""
    behind = jnp.arange(1, size // 2 + 1, dtype=dtype)
    near_and_far = jnp.stack([behind, size - behind], axis=-1) / size
    p = jnp.stack([near_and_far, near_and_far[:, ::-1]])
    counted = jnp.ones_like(p).at[1, -1].set(size % 2)  # both halves may hold the middle gap
    return p, p * p[..., ::-1], counted


def _weighted_masses(weights: Float[Array, "end step"]) -> tuple[Steps, Steps, Steps]:
    """The cumulative weight p; the relative variance of an unrelated term's running sum; and what counts.

    That sum is a bridge, whose variance is p(1 − p) under equal weights. Each draw adds its weight squared.
    """
    p, squares = running_sum(weights), weights**2
    behind = running_sum(squares / (squares[0].sum() + squares[1, 0]))
    spread = (1 - p) ** 2 * behind + p**2 * jnp.maximum(1 - behind, 0.0)
    return p[..., None], spread[..., None], jnp.eye(2, dtype=p.dtype)[:, None]


def _walks(terms: int) -> bool:
    """Whether to step along the draws with the terms as a vector, which stores no running sum.

    That keeps many terms inside a CPU's cache. A GPU would wait on each step.
    """
    return terms >= _MANY_TERMS and jax.default_backend() == "cpu"


def _energy(
    slopes: Float[Array, "term n"],
    order: Int[Array, "end step"],
    gaps: Float[Array, "end step"],
    bend: Float[Array, "end step side"],
) -> Float[Array, "term side"]:
    """Σ cost × (running sum of the weights' slopes)², in a variable's order, which takes most of the time.

    The sums run inward from each end, and a step costs its gap times its bend.
    """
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
