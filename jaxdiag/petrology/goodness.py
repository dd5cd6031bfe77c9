"""Whether a sample's residuals are within its errors, whichever form it was fitted by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdiag._core.compiled import jit
from jaxdiag.misfit import Misfit, Predicted, Problem, terms
from jaxdiag.misfit.observations import as_predicted

_NUDGE = 1e-6  # of a range


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Details:
    """Everything that is compared at one point."""

    misfit: Misfit
    predicted: Predicted
    compositions: terms.Comparison
    modes: terms.Comparison


class Goodness(NamedTuple):
    chi_squared: float
    freedom: int


def details_at(problem: Problem, place: Any) -> Details:
    return jax.device_get(_compared(problem, place))


@jit
def _compared(problem: Problem, place: Any) -> Details:
    observed, scoring = problem.observed, problem.scoring
    predicted: Any = as_predicted(problem.forward(place), observed)
    return Details(
        problem.misfit(place),
        predicted,
        terms.compare_compositions(
            observed, predicted.composition, predicted.matched, scoring.composition_form
        ),
        terms.compare_modes(observed, predicted.mode, predicted.matched, scoring.mode_form),
    )


def neighbours(problem: Problem, conditions: np.ndarray) -> list[Details]:
    """A small step inward along each axis."""
    low, high = np.asarray(problem.low), np.asarray(problem.high)
    steps = _NUDGE * (high - low) * np.where(conditions < (low + high) / 2, 1, -1)
    return [details_at(problem, conditions + step) for step in np.diag(steps) if step.any()]


def goodness(problem: Problem, best: Details, nearby: Sequence[Details]) -> Goodness:
    """χ² at its own minimum, to first order: less what the conditions or a normalisation could explain.

    Only wChi's best fit minimises χ², so without that a sound fit by Chi would often fail.
    """
    observed, scoring = jax.device_get((problem.observed, problem.scoring))
    phases, components = observed.composition.shape

    def flat(of_compositions: Any, of_modes: Any) -> np.ndarray:
        return np.append(
            np.broadcast_to(of_compositions, (phases, components)), np.broadcast_to(of_modes, phases)
        )

    def predicted(details: Details) -> np.ndarray:
        return flat(details.compositions.predicted, details.modes.predicted)

    x, y = flat(best.compositions.observed, best.modes.observed), predicted(best)
    error = flat(observed.error, 0 if observed.mode_error is None else observed.mode_error)
    weight = observed.weight * best.predicted.matched
    used = (x * error > 0) & (flat(weight[:, None] * scoring.w_composition, weight * scoring.w_mode) > 0)
    sets = flat(np.arange(phases)[:, None], phases)
    free = [x * (sets == each) for each in range(phases + 1) if observed.normalise]
    free += [predicted(each) - y for each in nearby if each.misfit.status == best.misfit.status]
    # An error is a share of the true value, so a value that came out low must not shrink its own.
    sd = (error * np.maximum(x, y))[used]
    directions = np.reshape(free, (len(free), len(x))).T[used] / sd[:, None]
    directions /= np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
    residuals = (x - y)[used] / sd
    explained, _, rank, _ = np.linalg.lstsq(directions, residuals, rcond=1e-6)
    if len(residuals) <= rank:  # nothing is left over, so ask only whether the best fit reaches the values
        return Goodness(float((residuals**2).sum()), len(residuals))
    return Goodness(float(((residuals - directions @ explained) ** 2).sum()), len(residuals) - int(rank))
