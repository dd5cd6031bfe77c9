"""From a fit of pressure and temperature to its row, its residuals and its maps."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxdiag._core.settings import host_settings
from jaxdiag._core.status import UNDEFINED
from jaxdiag.misfit.terms import TERMS, Comparison
from jaxdiag.petrology import Inversion
from jaxdiag.petrology.comparison import AXES
from jaxdiag.petrology.oxides import ZERO_CELSIUS

RESIDUAL_COLUMNS = [
    *("sample", "phase", "position", "quantity", "observed", "predicted", "error", "residual", "term"),
    *(f"{axis}_shift_{unit.lower()}" for axis, unit in AXES),
]
_TAILS = np.array([0.025, 0.975])
_UNKNOWN = np.full(2, math.nan)


def by_axis(pattern: str, pair: Any) -> dict[str, float]:
    """Two columns, named with ``{axis}`` and ``{unit}``."""
    return {
        pattern.format(axis=axis, unit=unit.lower()): float(x)
        for (axis, unit), x in zip(AXES, pair, strict=True)
    }


def best_columns(fit: Inversion) -> dict[str, Any]:
    """If no point may be the answer, every number is NaN."""
    misfit, (pressure, temperature) = fit.details.misfit, fit.conditions
    numbers = {
        **by_axis("{axis}_{unit}", fit.conditions),
        "pressure_kbar": pressure / 1000,
        "temperature_c": temperature - ZERO_CELSIUS,
        "misfit": misfit.total,
        **{term: getattr(misfit, term) for term in TERMS},
        "log_bayes_score": fit.log_bayes_score,
    }
    return {"name": fit.comparison.name} | {
        key: float(x) if fit.found else math.nan for key, x in numbers.items()
    }


def uncertainty_columns(fit: Inversion) -> dict[str, Any]:
    source, covariance, ends = _spread(fit)
    sd, refits = np.sqrt(np.diag(covariance)), fit.refitted
    return {
        "uncertainty": source,
        **by_axis("{axis}_sd_{unit}", sd),
        **by_axis("{axis}_low_{unit}", ends[0]),
        **by_axis("{axis}_high_{unit}", ends[1]),
        "correlation": covariance[0, 1] / sd.prod() if sd.min() > 1e-9 else math.nan,
        **by_axis("posterior_{axis}_{unit}", fit.posterior.mean if fit.posterior else _UNKNOWN),
        "refits": len(refits),
        **by_axis("refit_{axis}_sd_{unit}", refits.std(axis=0, ddof=1) if len(refits) > 1 else _UNKNOWN),
        **by_axis("total_{axis}_sd_{unit}", np.hypot(sd, fit.comparison.options.model_error or _UNKNOWN)),
    }


def _spread(fit: Inversion) -> tuple[str | None, np.ndarray, np.ndarray]:
    """The source, covariance and 95% ends: the posterior's if there is one, and otherwise the refits'."""
    if fit.posterior and not fit.posterior.status & int(UNDEFINED):
        with host_settings():
            return (
                "posterior",
                np.asarray(fit.posterior.covariance),
                np.asarray(fit.posterior.quantile(_TAILS)),
            )
    if len(fit.refitted) > 1:
        return "refits", *_widened(fit)
    return None, np.full((2, 2), math.nan), np.full((2, 2), math.nan)


def _widened(fit: Inversion) -> tuple[np.ndarray, np.ndarray]:
    """Refits move a value uniformly within its error, which has 1/√3 of the sd that the error stands for."""
    covariance, problem = 3 * np.cov(fit.refitted.T), fit.comparison.problem
    low, high = math.sqrt(3) * (np.quantile(fit.refitted, _TAILS, axis=0) - fit.conditions)
    normal = 1.96 * np.sqrt(np.diag(covariance))  # uniform moves have short tails, so take the wider
    ends = fit.conditions + np.array([np.minimum(low, -normal), np.maximum(high, normal)])
    return covariance, ends.clip(np.asarray(problem.low), np.asarray(problem.high))


def residual_rows(fit: Inversion) -> Iterator[dict[str, Any]]:
    """Each matched phase's oxides, as mole fractions, and then its mode."""
    comparison, details, slopes = fit.comparison, fit.details, fit.influence
    observed = jax.device_get(comparison.problem.observed)
    oxides = _figures(
        details.compositions, observed.composition, observed.error, slopes and slopes.composition
    )
    modes = None
    if observed.mode is not None:
        modes = _figures(details.modes, observed.mode, observed.mode_error, slopes and slopes.mode)
    for at in np.flatnonzero(np.asarray(details.predicted.matched) & fit.found).tolist():
        phase = {"sample": comparison.name, "phase": comparison.names.observed[at], "position": at}
        for column in np.flatnonzero(observed.measured[at]).tolist():
            yield (
                phase
                | {"quantity": comparison.components[column]}
                | {k: x[at, column] for k, x in oxides.items()}
            )
        if modes:
            yield phase | {"quantity": "mode"} | {key: x[at] for key, x in modes.items()}


def _figures(compared: Comparison, given: Any, error: Any, slopes: Any) -> dict[str, Any]:
    """A shift is how far the best fit moves for a rise of one error."""
    x, y = np.asarray(compared.observed), np.asarray(compared.predicted)
    error = np.where(x * error > 0, error, math.nan)
    shifts = (
        (np.full((2, *x.shape), math.nan) if slopes is None else slopes.reshape(2, *x.shape)) * given * error
    )
    return {
        "observed": x,
        "predicted": y,
        "error": x * error,
        "residual": (x - y) / (x * error),
        "term": compared.terms,
        "pressure_shift_bar": shifts[0],
        "temperature_shift_k": shifts[1],
    }


def maps(fits: Sequence[Inversion]) -> xr.Dataset:
    each = [_map(fit) for fit in fits]
    if len(each) == 1:
        return each[0]
    return xr.concat(each, "sample", coords="minimal", compat="equals").assign_coords(
        sample=[fit.comparison.name for fit in fits]
    )


def _map(fit: Inversion) -> xr.Dataset:
    nodes, misfit = fit.nodes, fit.nodes.misfit
    dims: tuple[str, ...] = ("point",)
    coords: dict[str, Any] = {
        "pressure_bar": (dims, nodes.pressure),
        "temperature_k": (dims, nodes.temperature),
    }
    if fit.comparison.is_interpolated:
        coords = {"pressure_bar": nodes.pressure[:, 0], "temperature_k": nodes.temperature[0]}
        dims = tuple(coords)
    values = {term: getattr(misfit, term) for term in TERMS} | {"misfit": misfit.total}
    return xr.Dataset({name: (dims, array) for name, array in values.items()}, coords)
