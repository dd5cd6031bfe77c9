"""Tell a parameter that the sampler never moved from a constant of the model."""

from typing import Any

import numpy as np
import xarray as xr

from jaxdiag._core.precision import is_constant, relative_step
from jaxdiag._core.status import Status
from jaxdiag.report.fits.draws.by_name import arrays_in
from jaxdiag.report.fits.draws.elements import element_names, whole
from jaxdiag.report.fits.draws.fit import Fit
from jaxdiag.report.fits.draws.slabs import event_shape, sample_values


def stuck_among(fit: Fit, names: list[str], status: Any) -> set[str]:
    """Of the rows that a kernel found constant, those that should have moved."""
    constant = {names[i] for i in np.flatnonzero(status & Status.CONSTANT)}
    stuck: set[str] = set()
    for name, variable in arrays_in(fit.posterior, fit.sampled() if constant else ()).items():
        if (own := constant.intersection(element_names(variable))) and (
            _every_element_is_free(variable) or not moves(fit.posterior[[name]])
        ):
            stuck |= own
    return stuck


def _every_element_is_free(variable: xr.DataArray) -> bool:
    """A matrix may have a fixed diagonal or triangle, and a label may be certain. A vector has neither."""
    shape = event_shape(variable)
    if variable.dtype.kind != "f":
        return False
    if len(shape) < 2 or shape[-1] != shape[-2]:
        return True
    first = sample_values(variable, {"chain": [0], "draw": [0]})
    return not (np.allclose(np.triu(first, 1), 0) or np.allclose(first, first.swapaxes(-1, -2)))


def moves(posterior: xr.Dataset) -> bool:
    """Whether anything varies by more than rounding."""
    numeric = [
        n for n, v in arrays_in(posterior).items() if "draw" in v.dims and v.dtype.kind not in "cmMOSU"
    ]
    return any(whole(posterior, list(map(str, numeric))).each_slab(_any_varies, posterior))


def _any_varies(draws: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
        return bool((np.isfinite(high - low) & ~is_constant(low, high, relative_step(draws.dtype))).any())
