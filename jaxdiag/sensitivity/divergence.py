"""Pointwise divergences between two cumulative distributions."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdiag._core.settings import kernel_settings

Divergence = Callable[[Array, Array], Array]
"""An elementwise ``f(p, shift)`` that compares ``p`` with ``p + shift``; it is 0 and flat at no shift."""


@kernel_settings()
def jensen_shannon(p: Array, shift: Array) -> Array:
    """p log2(p/m) + q log2(q/m), where q = p + shift and m is their mean.

    Written in r = (q − p)/(q + p), so that a small shift is not lost to cancellation.
    """
    m = p + shift / 2
    edge = 1 - float(jnp.finfo(m.dtype).eps)
    r = jnp.clip(shift / (2 * m), -edge, edge)
    r = jnp.where(r < 0, -r, r)  # it is even in r, and this form of 2 artanh r keeps its digits above 0
    return m * (jnp.log1p(-r * r) + r * jnp.log1p(2 * r / (1 - r))) / math.log(2)


def curvature(divergence: Divergence, p: Array) -> Array:
    """The divergence's second derivative in the shift, at no shift, by autodiff."""
    # Derivatives hold high powers of 1/p, which would overflow. So little mass adds nothing anyway.
    p = jnp.maximum(p, float(jnp.finfo(p.dtype).tiny) ** 0.2)
    direction = jnp.ones_like(p)

    def slope(shift: Array) -> Array:
        return jax.jvp(lambda s: divergence(p, s), (shift,), (direction,))[1]

    return jax.jvp(slope, (jnp.zeros_like(p),), (direction,))[1]
