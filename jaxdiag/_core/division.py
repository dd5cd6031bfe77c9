"""Division whose derivatives of every order need few more, since each costs XLA a fusion to compile."""

import jax
from jaxtyping import Array


@jax.custom_jvp
def quotient(top: Array, bottom: Array) -> Array:
    """``top / bottom``, whose derivatives of every order share one more division."""
    return top / bottom


@quotient.defjvp
def _slope_of_quotient(values: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    ratio = quotient(*values)
    return ratio, (tangents[0] - ratio * tangents[1]) * reciprocal(values[1])


@jax.custom_jvp
def reciprocal(x: Array) -> Array:
    """``1 / x``, whose derivatives need no division."""
    return 1 / x


reciprocal.defjvps(lambda tangent, inverse, _: -tangent * inverse * inverse)
