"""Which stratum each draw lies in: by quantiles, by another array, by cuts or by labels."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdiag._core.errors import InputError
from jaxdiag._core.inputs import extremes, is_traced, real_array, working_dtype
from jaxdiag._core.ordering import exact_order, take
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import Status, flag
from jaxdiag.convergence.gate import Chains, by_variable, for_each_variable, from_origin, screen

MOST_STRATA = 100
_PILOT = 1024


class Choice(NamedTuple):
    """Checked options. ``cuts`` are set, or else they will be at these ``quantiles``."""

    by: Any
    cuts: Any
    quantiles: tuple[float, ...]


class Frame(NamedTuple):
    """One variable's cuts, and the centre and unit that keep its sums in range."""

    cuts: Float[Array, " cut"]
    centre: Float[Array, ""]
    unit: Float[Array, ""]


class Placed(NamedTuple):
    """One variable's draws, centred and scaled, and the stratum of each."""

    values: Chains
    strata: Int[Array, "chain draw"]
    frame: Frame
    status: Int[Array, ""]


@kernel_settings()
def choose(
    shape: tuple[int, ...],
    default: tuple[float, ...],
    *,
    by: Any = None,
    quantiles: Sequence[float] | None = None,
    cuts: Any = None,
    labels: Any = None,
    strata: int | None = None,
) -> Choice:
    """Check the options that define strata, for draws of this shape."""
    given = [n for n, v in {"quantiles": quantiles, "cuts": cuts, "labels": labels}.items() if v is not None]
    if labels is not None and by is not None:
        given.append("by")
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each define the strata. Give only one of them.")
    if labels is not None:
        return Choice(*_from_labels(_like_draws("labels", labels, shape), strata), ())
    if strata is not None:
        raise InputError("strata counts the labels, so it needs labels. Or give quantiles or cuts.")
    by = None if by is None else _like_draws("by", by, shape)
    if cuts is not None:
        return Choice(by, _as_cuts(cuts, shape[2:]), ())
    return Choice(by, None, default if quantiles is None else _as_quantiles(quantiles))


def _like_draws(name: str, values: Any, shape: tuple[int, ...]) -> Any:
    values = real_array(name, values)
    if values.shape not in (shape, shape[:2]):
        shapes = " or ".join(map(str, dict.fromkeys([shape[:2], shape])))
        raise InputError(f"{name} must have a value for each draw, in shape {shapes}, not {values.shape}.")
    return values


def _from_labels(labels: Any, count: int | None) -> tuple[Array, np.ndarray]:
    """Labels as an array to stratify by, which is NaN where one is out of range, and cuts between them."""
    if jnp.issubdtype(labels.dtype, jnp.floating):
        raise InputError(f"labels must be integers, not {labels.dtype}. Pass real values as by.")
    if count is None:
        if is_traced(labels):
            raise InputError("Under jit or vmap, give strata, the number of labels, which count from 0.")
        distinct, numbered = np.unique(np.asarray(labels), return_inverse=True)
        labels, count = numbered.reshape(labels.shape), max(2, len(distinct))
    _check_count(count)
    values = jnp.asarray(labels.astype(np.float32))
    return jnp.where((values >= 0) & (values < count), values, jnp.nan), np.arange(count - 1) + 0.5


def _as_cuts(cuts: Any, event: tuple[int, ...]) -> Any:
    cuts = real_array("cuts", jnp.asarray(cuts) if is_traced(cuts) else cuts)
    cuts = cuts if cuts.ndim else cuts[None]
    if cuts.shape[:-1] not in ((), event):
        raise InputError(
            f"cuts must be one list for all variables, or one for each of the event shape {event} along "
            f"the last axis, but their shape is {cuts.shape}."
        )
    _check_count(cuts.shape[-1] + 1)
    return cuts


def _as_quantiles(quantiles: Any) -> tuple[float, ...]:
    if is_traced(quantiles):
        raise InputError("quantiles must be static under jit. Cuts may be traced.")
    values = np.sort(real_array("quantiles", quantiles), axis=None)
    if not ((values > 0) & (values < 1)).all():
        raise InputError(f"quantiles must lie between 0 and 1, but they are {values.tolist()}.")
    _check_count(values.size + 1)
    return tuple(values.tolist())


def _check_count(strata: int) -> None:
    if not (isinstance(strata, int | np.integer) and 2 <= strata <= MOST_STRATA):
        raise InputError(f"There must be 2 to {MOST_STRATA} strata, but the options give {strata}.")


def for_each_placed(
    function: Callable[[Placed], Any],
    draws: Array,
    by: Array | None,
    cuts: Array | None,
    quantiles: tuple[float, ...],
) -> Any:
    """Place each variable's draws in strata, and apply ``function`` to them."""
    variables, shared_by = math.prod(draws.shape[2:]), by is None or by.ndim == 2
    if cuts is not None:
        count = cuts.shape[-1]
        cuts = jnp.broadcast_to(cuts, (*draws.shape[2:], count)).reshape(variables, count)

    def one_variable(x: Array, own_by: Array | None, own_cuts: Array | None) -> Any:
        return function(_place(x, by if shared_by else own_by, own_cuts, quantiles))

    return for_each_variable(one_variable, draws, None if by is None or shared_by else by_variable(by), cuts)


def _place(x: Array, by: Array | None, cuts: Array | None, quantiles: tuple[float, ...]) -> Placed:
    x, origin, status = screen(x)
    guide, guide_origin = jax.lax.stop_gradient(
        (x, origin) if by is None else from_origin(by, working_dtype(x, by))
    )
    pilot = _pilot(x)
    if cuts is None:
        shifted_cuts = _quantile_cuts(pilot if by is None else _pilot(guide), quantiles)
        cuts = guide_origin + shifted_cuts
    else:
        cuts = jax.lax.stop_gradient(cuts).astype(guide.dtype)
        shifted_cuts = cuts - guide_origin
    low, high = extremes(x)
    centre = pilot[pilot.size // 2]
    frame = Frame(jnp.sort(cuts), origin + centre, high - low)
    status |= flag(~jnp.isfinite(guide).all() | jnp.isnan(cuts).any(), Status.BAD_STRATA)
    return Placed((x - centre) / frame.unit, stratum_of(guide, shifted_cuts), frame, status)


def stratum_of(values: Float[Array, "*shape"], cuts: Float[Array, " cut"]) -> Int[Array, "*shape"]:
    """A value on a cut belongs to the stratum below it."""
    return (cuts.reshape(-1, *[1] * values.ndim) < values).sum(axis=0, dtype=jnp.int32)


def _pilot(x: Chains) -> Float[Array, " pilot"]:
    """About a thousand evenly spaced draws, in order."""
    spaced = np.linspace(0, x.size - 1, min(x.size, _PILOT)).round().astype(np.int32)
    few = jax.lax.stop_gradient(x).ravel()[spaced]
    return take(few, exact_order(few))


def _quantile_cuts(pilot: Float[Array, " pilot"], quantiles: tuple[float, ...]) -> Float[Array, " cut"]:
    cuts = pilot[np.array([math.floor((pilot.size - 1) * q) for q in quantiles], np.int32)]
    # A cut at a discrete variable's top value would divide nothing, so it moves down to the next.
    return jnp.minimum(cuts, jnp.where(pilot < pilot[-1], pilot, pilot[0]).max())
