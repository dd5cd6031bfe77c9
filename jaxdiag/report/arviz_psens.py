"""A replacement for ``arviz.psens``."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import Names, listing
from jaxdiag.io.groups import SAMPLE_DIMS
from jaxdiag.report.fit import open_fit
from jaxdiag.report.rows import UNUSABLE_DRAWS
from jaxdiag.report.selection import names_in, select_coords, select_names
from jaxdiag.report.terms import choose_terms, summed
from jaxdiag.report.variables import event_dims, flatten
from jaxdiag.sensitivity import finite_step, power_scaling
from jaxdiag.sensitivity.pareto import MAX_PARETO_K


def psens(
    data: Any,
    *,
    component: str = "prior",
    component_var_names: Names | None = None,
    component_coords: Mapping[str, Any] | None = None,
    var_names: Names | None = None,
    coords: Mapping[str, Any] | None = None,
    filter_vars: str | None = None,
    delta: float | None = None,
    dask_kwargs: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Power-scaling sensitivity, with the arguments and result of ``arviz.psens``.

    Like ArviZ it scales every term unless told otherwise, and gives no noise. For verdicts, use
    :func:`jaxdiag.report.sensitivity`.

    Args:
        data: A DataTree, an InferenceData, a dict of groups, a NumPyro MCMC, a run, or a path or paths.
        component: ``"prior"`` or ``"likelihood"``.
        component_var_names: The terms to scale. Their elements are summed.
        component_coords: The elements of those terms to scale, by coordinate.
        var_names: The posterior variables. ``"~name"`` means all but that one.
        coords: The elements of those variables, or their chains and draws, by coordinate.
        filter_vars: Read ``var_names`` as substrings (``"like"``) or regular expressions (``"regex"``).
        delta: None gives the exact derivative. A number gives ArviZ's finite difference, between
            α = 1/(1 + delta) and 1 + delta; ArviZ's default is 0.01. If Pareto k is above 0.7 at either,
            there is a warning and each variable's attributes hold ``pareto_k``.
        dask_kwargs: Accepted and ignored. Dask-backed variables are loaded into memory.

    Returns:
        The sensitivity of each element. It is NaN, with a warning, for a constant or non-finite variable.
    """
    if component not in ("prior", "likelihood"):
        raise InputError(f"component must be 'prior' or 'likelihood', but it is {component!r}.")
    if delta is not None and not 0 < delta < math.inf:
        raise InputError(f"delta must be None or a positive number, such as 0.01, but it is {delta}.")
    if set(component_coords or {}) & set(SAMPLE_DIMS):
        raise InputError(
            "Select chains and draws with coords, not component_coords. It applies to both groups."
        )
    fit, group = open_fit(data), f"log_{component}"
    samples = {dim: _keeping_dim(labels) for dim, labels in (coords or {}).items() if dim in SAMPLE_DIMS}

    posterior = select_coords(fit.posterior, {**(coords or {}), **samples}, "coords")
    posterior = posterior[select_names(var_names, names_in(posterior), "posterior variable", filter_vars)]
    terms = select_coords(fit.terms(group), samples, "coords")
    terms = terms[choose_terms(terms, group, component_var_names)]
    total = summed(select_coords(terms, component_coords, "component_coords"), group)

    draws, names = flatten(posterior)
    with jax.enable_x64(True):
        values, status, attrs = (
            _exact(draws, total) if delta is None else _finite_difference(draws, total, delta)
        )
    _warn_of_undefined(names, status)
    return _labelled(values, posterior, attrs)


def _keeping_dim(labels: Any) -> Any:
    return [labels] if np.isscalar(labels) else labels


def _exact(draws: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    result = power_scaling(draws, total)
    return np.array(result.value), np.array(result.status), {}


def _finite_difference(
    draws: np.ndarray, total: np.ndarray, delta: float
) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    alphas = np.array([1 / (1 + delta), 1 + delta])
    steps = jax.device_get(jax.vmap(lambda alpha: finite_step(draws, total, alpha=alpha))(alphas))
    attrs = {}
    if (steps.pareto_k > MAX_PARETO_K).any():
        worst = np.nanargmax(steps.pareto_k)
        attrs["pareto_k"] = float(steps.pareto_k[worst])
        warnings.warn(
            f"Pareto k is {attrs['pareto_k']:.2f} at α = {alphas[worst]:.3g}, above {MAX_PARETO_K}, so these "
            "values are unreliable. Use a smaller delta, or delta=None for the exact derivative.",
            stacklevel=3,
        )
    return steps.distance.mean(axis=0) / math.log2(1 + delta), steps.status[0], attrs


def _warn_of_undefined(names: list[str], status: np.ndarray) -> None:
    for bit, cause in UNUSABLE_DRAWS.items():
        if affected := [names[i] for i in np.flatnonzero(status & bit)]:
            warnings.warn(f"Sensitivity is undefined ({cause}) for {listing(affected)}.", stacklevel=3)


def _labelled(values: np.ndarray, posterior: xr.Dataset, extra_attrs: dict[str, float]) -> xr.Dataset:
    variables, start = {}, 0
    for name, variable in posterior.data_vars.items():
        dims = event_dims(variable)
        shape = [variable.sizes[dim] for dim in dims]
        stop = start + math.prod(shape)
        variables[name] = (dims, values[start:stop].reshape(shape), variable.attrs | extra_attrs)
        start = stop
    return xr.Dataset(variables, posterior.drop_dims(SAMPLE_DIMS).coords, dict(posterior.attrs))
