"""The three ways to compare an observed value x with a predicted y."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdiag._core.compiled import jit
from jaxdiag._core.division import quotient
from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import common_floats

FORMS = ("LSQ", "Chi", "wChi")


def form_named(name: str) -> str:
    """A form's name in MC_fit's spelling, from any letter case."""
    for form in FORMS:
        if form.lower() == str(name).lower():
            return form
    raise InputError(f"The form must be one of {', '.join(FORMS)}, but it is {name!r}.")


def lsq(observed: Any, predicted: Any) -> Float[Array, "..."]:
    """(x − y)²."""
    return _checked("LSQ", *common_floats(observed=observed, predicted=predicted, error=1.0))


def chi(observed: Any, predicted: Any) -> Float[Array, "..."]:
    """(x − y)²/y, or x where y is not above 0. It is NaN if x is negative.

    >>> print(chi([0.5, 0.5, 0.0], [0.25, 0.0, 0.25]))
    [0.25 0.5  0.25]
    """
    return _checked("Chi", *common_floats(observed=observed, predicted=predicted, error=1.0))


def wchi(observed: Any, predicted: Any, error: Any) -> Float[Array, "..."]:
    """((x − y)/(e·x))², for a relative error e, or 0 where x is 0. It is NaN unless e is above 0."""
    return _checked("wChi", *common_floats(observed=observed, predicted=predicted, error=error))


@partial(jit, static=("form",))
def _checked(form: str, x: Array, y: Array, error: Array) -> Array:
    usable = is_usable(form, x, error) & jnp.isfinite(y)
    return jnp.where(usable, discrepancy(form, *(jnp.where(usable, a, 1.0) for a in (x, y, error))), jnp.nan)


def is_usable(form: str, x: Array, error: Array) -> Bool[Array, "..."]:
    if form == "wChi":
        return jnp.isfinite(x) & ((x == 0) | ((error > 0) & (error < jnp.inf)))
    return jnp.isfinite(x) & (x >= 0) if form == "Chi" else jnp.isfinite(x)


def discrepancy(form: str, x: Array, y: Array, error: Array) -> Array:
    """Of usable values. Each division is guarded, so that gradients are finite at zeros."""
    if form == "LSQ":
        return (x - y) ** 2
    if form == "Chi":
        # Below this the gradient's 1/y² overflows, and y is rounding in any case.
        predicted = y > jnp.finfo(y.dtype).tiny ** 0.45
        return jnp.where(predicted, quotient((x - y) ** 2, jnp.where(predicted, y, 1.0)), x)
    return jnp.where(x != 0, quotient(x - y, jnp.where(x != 0, error * x, 1.0)) ** 2, 0.0)
