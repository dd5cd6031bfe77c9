"""From a fit of pressure and temperature to its row and its residuals."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxdiag.misfit.terms import TERMS, Comparison
from jaxdiag.petrology import Inversion
from jaxdiag.petrology.axes import PRESSURE, TEMPERATURE, ZERO_CELSIUS
from jaxdiag.petrology.fitting.intervals import Interval

_RESIDUAL_COLUMNS = [
    *("sample", "phase", "position", "quantity", "observed", "predicted", "error", "residual", "term"),
    *("pressure_shift_bar", "temperature_shift_k"),
]
_UNKNOWN = np.full(2, math.nan)
_CONTRIBUTORS = 3


def by_axis(pattern: str, values: Any) -> dict[str, float]:
    """A column for pressure and one for temperature, named with ``{axis}`` and ``{unit}``."""
    return {
        pattern.format(axis=axis.name, unit=axis.unit.lower()): float(values[at])
        for at, axis in enumerate((PRESSURE, TEMPERATURE))
    }


def best_columns(fit: Inversion) -> dict[str, Any]:
    """If no point may be the answer, every number is NaN."""
    terms = {term: sum(getattr(each.misfit, term) for each in fit.members) for term in TERMS}
    numbers = {
        **by_axis("{axis}_{unit}", fit.conditions),
        "pressure_kbar": fit.conditions[0] / 1000,
        "temperature_c": fit.conditions[1] - ZERO_CELSIUS,
        "misfit": sum(terms.values()),
        **terms,
        "log_bayes_score": fit.log_bayes_score,
    }
    return {"name": fit.comparison.name} | {
        key: float(x) if fit.found else math.nan for key, x in numbers.items()
    }


def uncertainty_columns(fit: Inversion) -> dict[str, Any]:
    interval, refits = fit.interval, fit.refitted
    sd = widest.sd[:2] if (widest := fit.widened or interval) else _UNKNOWN
    return {
        "uncertainty": interval.source if interval else None,
        **_spread_columns("", interval),
        "correlation": float(interval.correlation[0, 1]) if interval else math.nan,
        **by_axis("posterior_{axis}_{unit}", fit.posterior.mean if fit.posterior else _UNKNOWN),
        "refits": len(refits),
        **by_axis("refit_{axis}_sd_{unit}", refits.std(axis=0, ddof=1) if len(refits) > 1 else _UNKNOWN),
        **by_axis("total_{axis}_sd_{unit}", np.hypot(sd, fit.comparison.options.model_error or _UNKNOWN)),
        **_spread_columns("widened_", fit.widened),
    }


def _spread_columns(prefix: str, interval: Interval | None) -> dict[str, float]:
    sd, low, high = (interval.sd, *interval.ends) if interval else [_UNKNOWN] * 3
    return {
        **by_axis(prefix + "{axis}_sd_{unit}", sd),
        **by_axis(prefix + "{axis}_low_{unit}", low),
        **by_axis(prefix + "{axis}_high_{unit}", high),
    }


def goodness_columns(fit: Inversion) -> dict[str, Any]:
    if not (fit.found and fit.has_errors):
        numbers = ("chi_squared", "adjusted_chi_squared", "degrees_of_freedom", "p_value")
        return {**dict.fromkeys(numbers, math.nan), "contributors": []}
    test = fit.goodness
    largest = list(test.contributions.items())[:_CONTRIBUTORS]
    return {
        "chi_squared": test.chi_squared,
        "adjusted_chi_squared": test.whole.value,
        "degrees_of_freedom": test.whole.freedom,
        "p_value": test.whole.p_value if test.whole.freedom else math.nan,
        "contributors": [{"name": name, "chi_squared": part} for name, part in largest],
    }


def unmeasured_rows(fit: Inversion) -> list[dict[str, Any]]:
    """A stack's other axes, each with its correlations. What is unknown is None."""
    axes, interval, rows = fit.comparison.grid.axes, fit.interval, []
    for at in range(2, len(axes)) if fit.found else ():
        row: dict[str, Any] = {"name": axes[at].name, "value": float(fit.conditions[at])}
        for prefix, spread in (("", interval), ("widened_", fit.widened)):
            figures = [spread.sd[at].item(), *spread.ends[:, at].tolist()] if spread else [None] * 3
            row |= zip((f"{prefix}sd", f"{prefix}low", f"{prefix}high"), figures, strict=True)
        row["correlations"] = {
            a if b == row["name"] else b: x for a, b, x in correlations(fit) if row["name"] in (a, b)
        }
        rows.append(row)
    return rows


def correlations(fit: Inversion) -> Iterator[tuple[str, str, float]]:
    """Of each pair of axes that were fitted."""
    axes = fit.comparison.grid.axes
    for one, other in combinations(range(len(axes)), 2):
        if fit.interval and np.isfinite(value := fit.interval.correlation[one, other]):
            yield axes[one].name, axes[other].name, float(value)


def share_rows(fit: Inversion) -> list[dict[str, Any]]:
    """Each sample's part of a joint fit."""
    if len(fit.members) == 1 or not fit.found:
        return []
    total, residuals = sum(float(each.misfit.total) for each in fit.members), fit.residuals
    squares = ((residuals.observed - residuals.predicted) / residuals.error) ** 2
    return [
        {
            "name": member.name,
            "misfit": float(details.misfit.total),
            "share": float(details.misfit.total) / total if total else None,
            **{term: float(getattr(details.misfit, term)) for term in TERMS},
            "chi_squared": float(squares[residuals.sample == at].sum()) if fit.has_errors else None,
        }
        for at, (member, details) in enumerate(zip(fit.comparison.members, fit.members, strict=True))
    ]


def residual_table(fit: Inversion) -> pd.DataFrame:
    rows = [row for number in range(len(fit.members)) for row in _residual_rows(fit, number)]
    return pd.DataFrame(rows, columns=_RESIDUAL_COLUMNS)


def _residual_rows(fit: Inversion, number: int) -> Iterator[dict[str, Any]]:
    """Each matched phase's oxides, as mole fractions, and then its mode."""
    member, details = fit.comparison.members[number], fit.members[number]
    observed = jax.device_get(member.problem.observed)
    slopes = _slopes(fit, number, "composition")
    oxides = _figures(details.compositions, observed.composition, observed.error, slopes)
    oxides["predicted"] = np.where(oxides["observed"] == 0, details.in_full, oxides["predicted"])
    modes = None
    if observed.mode is not None:
        modes = _figures(details.modes, observed.mode, observed.mode_error, _slopes(fit, number, "mode"))
    for at in np.flatnonzero(np.asarray(details.predicted.matched) & fit.found).tolist():
        phase = {"sample": member.name, "phase": member.names.observed[at], "position": at}
        for column in np.flatnonzero(observed.measured[at]).tolist():
            figures = {key: x[at, column] for key, x in oxides.items()}
            yield phase | {"quantity": member.components[column]} | figures
        if modes:
            yield phase | {"quantity": "mode"} | {key: x[at] for key, x in modes.items()}


def _slopes(fit: Inversion, number: int, field: str) -> np.ndarray:
    """Of pressure and temperature in one sample's compositions or modes, without a joint fit's padding."""
    shape = getattr(fit.comparison.members[number].problem.observed, field).shape
    if fit.influence is None:
        return np.full((2, *shape), math.nan)
    padded = getattr(fit.comparison.problem.observed, field).shape[-len(shape) :]
    slopes = getattr(fit.influence, field)[:2].reshape(2, len(fit.members), *padded)
    return slopes[:, number, *map(slice, shape)]


def _figures(compared: Comparison, given: Any, error: Any, slopes: np.ndarray) -> dict[str, Any]:
    """A shift is how far the best fit moves for a rise of one error."""
    x, y = np.asarray(compared.observed), np.asarray(compared.predicted)
    error = np.where(x * error > 0, error, math.nan)
    shifts = slopes * given * error
    return {
        "observed": x,
        "predicted": y,
        "error": x * error,
        "residual": (x - y) / (x * error),
        "term": compared.terms,
        "pressure_shift_bar": shifts[0],
        "temperature_shift_k": shifts[1],
    }
