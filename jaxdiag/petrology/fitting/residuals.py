"""A fit's observed and predicted values at one point, and their slopes there."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import for_few_calls
from jaxdiag.misfit import Misfit, Observed, Predicted, Scoring, score, terms
from jaxdiag.misfit.observations import as_predicted
from jaxdiag.petrology.comparison import Comparison, Model, Search
from jaxdiag.petrology.matching import match, unlisted

_NUDGE = 1e-4  # of a range


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Details:
    """Everything of one sample that is compared at one point."""

    misfit: Misfit
    predicted: Predicted
    compositions: terms.Comparison
    modes: terms.Comparison
    unlisted: Any
    """The whole fraction of each slot's phase, if it is neither observed nor saturated."""
    in_full: Any
    """The predicted compositions, with any traces of blank oxides that the misfit excuses."""


def details_at(comparison: Comparison, place: Any) -> Details:
    return jax.device_get(_compared(comparison.model, comparison.problem.scoring, place))


@partial(jit, effort=for_few_calls)
def _compared(model: Model, scoring: Scoring, place: Any) -> Details:
    observed = model.observed
    predicted: Any = as_predicted(model.predicted(place), observed)
    assemblage = model.assemblage(place)
    in_full = match(replace(model.names, allowance=0.0), observed, assemblage).composition
    return Details(
        score(observed, predicted, scoring),
        predicted,
        terms.compare_compositions(
            observed, predicted.composition, predicted.matched, scoring.composition_form
        ),
        terms.compare_modes(observed, predicted.mode, predicted.matched, scoring.mode_form),
        unlisted(model.names, observed, assemblage),
        terms.compare_compositions(observed, in_full, predicted.matched, scoring.composition_form).predicted,
    )


def as_if_exact(observed: Observed, details: Details) -> Observed:
    """The predictions in place of the observations, with errors of the same size."""
    observed = jax.device_get(observed)

    def rescaled(error: Any, compared: terms.Comparison) -> np.ndarray:
        return error * compared.observed / np.where(compared.predicted > 0, compared.predicted, 1)

    compositions = details.compositions
    changes: dict[str, Any] = {
        "composition": compositions.predicted,
        "error": rescaled(observed.error, compositions),
        "measured": (compositions.observed > 0) & (compositions.predicted > 0),
    }
    if observed.mode is not None:
        changes |= {
            "mode": details.modes.predicted,
            "mode_error": rescaled(observed.mode_error, details.modes),
        }
    return jax.device_put(replace(observed, **changes))


class Residuals(NamedTuple):
    """The values that have errors and count in the fit, along one axis."""

    labels: np.ndarray
    sample: np.ndarray
    """The number of each value's sample in a joint fit."""
    observed: np.ndarray
    predicted: np.ndarray
    error: np.ndarray
    """As stated, in the values' units."""
    sd: np.ndarray
    """The same, but for a relative error of a value that came out below its prediction."""
    weight: np.ndarray
    """The misfit's slope in a predicted value is 2 × weight × (predicted − observed)."""
    whole: np.ndarray
    """Values with one label here were scaled to a sum of 1. It is empty for any that were not."""
    slopes: np.ndarray
    """Of the predictions in the conditions, shaped (value, axis)."""

    def of_sample(self, number: int) -> "Residuals":
        return Residuals(*(array[self.sample == number] for array in self))

    @property
    def wholes(self) -> np.ndarray:
        """1 where a value is part of a whole, shaped (value, whole)."""
        return 1.0 * np.equal.outer(self.whole, np.unique(self.whole[self.whole != ""]))


def residuals_at(search: Search, place: np.ndarray, details: list[Details]) -> Residuals:
    each = [_of_member(search, number, place, own) for number, own in enumerate(details)]
    return Residuals(*(np.concatenate(parts) for parts in zip(*each, strict=True)))


def _of_member(search: Search, number: int, place: np.ndarray, details: Details) -> Residuals:
    """Its arrays are first shaped (phase, component + 1), with the modes in the last column."""
    member = search.members[number]
    observed, scoring = jax.device_get((member.problem.observed, member.problem.scoring))
    x = np.column_stack([details.compositions.observed, details.modes.observed])
    y = _predictions(details)
    no_modes = np.zeros(len(x))
    error = x * np.column_stack([observed.error, no_modes if observed.mode is None else observed.mode_error])
    is_mode = np.arange(x.shape[1]) == x.shape[1] - 1

    weight = np.where(is_mode, scoring.w_mode, scoring.w_composition) * observed.weight[:, None]
    is_tested = ~np.column_stack([member.untested, no_modes > 0])
    used = (error > 0) & (weight > 0) & np.asarray(details.predicted.matched)[:, None] & is_tested
    rows, columns = np.nonzero(used)
    x, y, error, weight, is_mode = x[used], y[used], error[used], weight[used], is_mode[columns]

    # A relative error is a share of the true value, which a low value would understate.
    sd = np.where(member.is_relative[used] & (y > x), error * np.sqrt(abs(y) / x), error)
    by_form = {"LSQ": 1.0, "Chi": (x + y) / (2 * np.where(y > 0, y, np.inf) ** 2), "wChi": error**-2}
    weight = weight * np.where(is_mode, by_form[scoring.mode_form], by_form[scoring.composition_form])
    analyses = [f"{number} {row}" if observed.normalise else "" for row in rows]
    return Residuals(
        labels=np.array([_label(search, member, *at) for at in zip(rows, columns, strict=True)], str),
        sample=np.full(len(x), number),
        observed=x,
        predicted=y,
        error=error,
        sd=sd,
        weight=weight,
        whole=np.where(is_mode, f"{number} modes", np.array(analyses, str)),
        slopes=_slopes(search, member, place, details)[used],
    )


def _predictions(details: Details) -> np.ndarray:
    return np.column_stack([details.compositions.predicted, details.modes.predicted])


def _label(search: Search, member: Comparison, row: int, column: int) -> str:
    quantity, phase = [*member.components, "mode"][column], member.names.observed[row]
    label = phase if quantity == "value" else f"{phase} {quantity}"
    return label if len(search.members) == 1 else f"{member.name} {label}"


def _slopes(search: Search, member: Comparison, place: np.ndarray, details: Details) -> np.ndarray:
    """By differences, since a best fit often lies on a kink. A side that lacks a phase is not used."""
    low, high = np.asarray(search.problem.low), np.asarray(search.problem.high)
    centre = _predictions(details)
    slopes = np.zeros((*centre.shape, len(place)))
    for axis in np.flatnonzero(high > low) if search.is_interpolated else ():
        step = _NUDGE * (high - low) * (np.arange(len(place)) == axis)
        sides = []
        for sign in (1, -1):
            beside = details_at(member, place + sign * step)
            if beside.misfit.status == details.misfit.status:
                sides.append((_predictions(beside) - centre) / (sign * step[axis]))
        slopes[..., axis] = np.mean(sides, axis=0) if sides else 0
    return slopes
