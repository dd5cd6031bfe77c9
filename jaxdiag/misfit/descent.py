"""Minimise a function on the unit box. It may have kinks, and is +inf where it is not allowed."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

_SHORTENINGS = (1.0, 0.4, 0.1, 0.02, 3e-3, 3e-4, 2e-5, 1e-6)  # the shortest creep up to a kink


class Point(NamedTuple):
    place: Float[Array, " parameter"]
    value: Float[Array, ""]
    is_admitted: Bool[Array, ""]
    """A search that starts at such a point keeps to them. One that does not is free to look for them."""
    found: Any
    """Whatever else the objective gives, so that it need not be compiled once more for the last point."""


class Objective(NamedTuple):
    at: Callable[[Array], Point]
    grad: Callable[..., Any]
    """``jax.grad``, or its like in forward mode."""


class Plan(NamedTuple):
    """These may be traced, so that fits and refits are compiled once for both."""

    steps: int
    first_step: float
    rounds: int
    tolerance: float


def adam(plan: Plan, dtype: Any) -> optax.GradientTransformation:
    """With little momentum, which would carry it across a narrow valley, and no floor on the gradient."""

    def step_size(count: Array) -> Array:
        return plan.first_step * (1 + jnp.cos(jnp.pi * count.astype(dtype) / (plan.steps + 1))) / 2

    return optax.adam(step_size, b1=0.7, b2=0.9, eps=1e-30)


def descend(
    objective: Objective, start: Array, optimiser: optax.GradientTransformation, steps: int
) -> tuple[Point, Bool[Array, ""]]:
    """The lowest point on the optimiser's path, and whether that keeps to admitted points."""

    def step(count: Array, carry: tuple[Array, Point, Array, Any]) -> tuple[Array, Point, Array, Any]:
        place, best, is_strict, state = carry
        slope, point = objective.grad(partial(_value_and_point, objective, is_strict), has_aux=True)(place)
        is_strict = jnp.where(count == 0, point.is_admitted, is_strict)
        best = _chosen((count == 0) | (point.value < best.value), point, best)
        # From a forbidden point, go back. The momentum fades, so the next try is shorter.
        sound = (point.value < jnp.inf) & jnp.isfinite(slope).all()
        place, slope = jnp.where(sound, place, best.place), jnp.where(sound, slope, 0.0)
        with jax.numpy_dtype_promotion("standard"):  # optax raises a float to the power of its step count
            change, state = optimiser.update(slope, state, place)
        return jnp.clip(optax.apply_updates(place, change), 0, 1), best, is_strict, state

    blank = jax.tree.map(jnp.zeros_like, objective.at(start))  # which XLA does not compute
    carry = start, blank, blank.is_admitted, optimiser.init(start)
    return jax.lax.fori_loop(0, steps + 1, step, carry)[1:3]


def _value_and_point(objective: Objective, is_strict: Array, place: Array) -> tuple[Array, Point]:
    point = objective.at(place)
    value = jnp.where(jnp.isnan(point.value) | (is_strict & ~point.is_admitted), jnp.inf, point.value)
    return value, point._replace(value=value)


def _chosen(takes_new: Array, new: Point, old: Point) -> Point:
    return jax.tree.map(partial(jnp.where, takes_new), new, old)


def polish(
    objective: Objective, point: Point, is_strict: Array, rounds: int, tolerance: float
) -> tuple[Point, Bool[Array, ""]]:
    """Take the best of some Newton steps until none gains ``tolerance`` of the value. Say if that came."""
    resolution = 4 * jnp.finfo(point.place.dtype).eps
    evaluate = partial(_value_and_point, objective, is_strict)

    def step(carry: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        old, done, _ = carry
        directions = _directions(objective.grad(lambda place: evaluate(place)[0]), old.place)
        lengths = jnp.array(_SHORTENINGS, directions.dtype)[:, None, None]
        places = jnp.clip(old.place + lengths * directions, 0, 1).reshape(-1, len(old.place))
        values, tried = jax.vmap(evaluate)(places)
        lowest = jax.tree.map(itemgetter(values.argmin()), tried)
        new = _chosen(lowest.value < old.value, lowest, old)
        gained = old.value - new.value > tolerance * abs(new.value)
        return new, done + 1, gained & (abs(new.place - old.place).max() > resolution)

    point, _, gaining = jax.lax.while_loop(
        lambda carry: carry[2] & (carry[1] < rounds), step, (point, jnp.int32(0), jnp.array(True))
    )
    return point, ~gaining


def _slope_and_curvature(slope_at: Callable[[Array], Array], place: Array) -> tuple[Array, Array]:
    curvature, slope = jax.jacfwd(lambda x: (slope_at(x),) * 2, has_aux=True)(place)
    return slope, curvature


def _directions(slope_at: Callable[[Array], Array], place: Array) -> Float[Array, "direction parameter"]:
    """Newton's step, and one along each axis, which can follow a grid line's kink where that cannot."""
    slope, curvature = (jnp.nan_to_num(x, posinf=0, neginf=0) for x in _slope_and_curvature(slope_at, place))
    free = ~((place <= 0) & (slope > 0) | (place >= 1) & (slope < 0))
    slope, curvature = jnp.where(free, slope, 0.0), jnp.where(free & free[:, None], curvature, 0.0)
    least = jnp.maximum(abs(slope).max(), jnp.finfo(slope.dtype).tiny)  # so that no step leaves the box far
    sizes, axes = jnp.linalg.eigh(curvature)
    newton = -(axes * ((axes * slope[:, None]).sum(axis=0) / jnp.maximum(abs(sizes), least))).sum(axis=1)
    return jnp.vstack([newton, jnp.diag(-slope / jnp.maximum(abs(jnp.diag(curvature)), least))])
