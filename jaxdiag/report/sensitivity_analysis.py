"""From a fit to a sensitivity report."""

import math
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.status import Status
from jaxdiag._core.text import Names
from jaxdiag.report.blind_spots import find_blind_spots
from jaxdiag.report.fit import open_fit
from jaxdiag.report.scaled import COMPONENTS, choose
from jaxdiag.report.sensitivity_result import Alternative, SensitivityReport
from jaxdiag.report.sensitivity_table import verdict_table
from jaxdiag.report.sources import parts_of, terms_behind
from jaxdiag.report.terms import summed
from jaxdiag.report.variables import flatten_chosen
from jaxdiag.sensitivity import Sensitivity, power_scaling


def sensitivity(
    data: Any,
    *,
    prior: Names | None = None,
    likelihood: Names | None = None,
    var_names: Names | None = None,
    threshold: float = 0.05,
) -> SensitivityReport:
    """Ask of each variable whether the prior is driving the answer.

    Args:
        data: A DataTree, an InferenceData, a dict of groups, a NumPyro MCMC, a run, or a path or paths.
        prior: The ``log_prior`` terms to scale. By default, the top-level priors.
        likelihood: The ``log_likelihood`` terms to scale. By default, all.
        var_names: The variables, or elements such as ``"theta[0]"``, to report. By default, all.
            Predictions may be named too.
        threshold: The sensitivity that counts as large.

    Example:
        >>> import jaxdiag as jd
        >>> report = sensitivity(jd.data.EIGHT_SCHOOLS, prior=["mu", "tau"])
        >>> report.table.loc["mu", "verdict"]
        'conflict'
    """
    check_threshold(threshold)
    fit = open_fit(data, var_names)
    choice = choose(fit, prior, likelihood)
    draws, names = flatten_chosen(fit.posterior, var_names)
    scaled_prior = choice.scaled["prior"]
    plain_priors = [term for term in scaled_prior.terms if term not in scaled_prior.standard_normal]
    totals: dict[Hashable, np.ndarray] = dict(choice.totals().items())
    if scaled_prior.standard_normal and plain_priors:
        totals["alternative"] = summed(choice.groups["prior"][plain_priors], "log_prior")
    for component in choice.groups:
        totals |= parts_of(choice, component, totals[component])
    results = power_scale(draws, totals)
    blind_spots = find_blind_spots(
        choice.groups.get("prior", xr.Dataset()), fit.posterior, scaled_prior, names, draws
    )

    def table(key: str) -> pd.DataFrame:
        return verdict_table(
            names, draws[..., 0].size, results.get(key), results.get("likelihood"), blind_spots, threshold
        )

    sources = {k: v for c in COMPONENTS for k, v in terms_behind(results, choice, c, threshold).items()}
    return SensitivityReport(
        table=table("prior").assign(**sources),
        prior=scaled_prior,
        likelihood=choice.scaled["likelihood"],
        alternative=Alternative(plain_priors, table("alternative")) if "alternative" in results else None,
        threshold=float(threshold),
        chains=draws.shape[0],
        draws=draws.shape[1],
        sampler=fit.sampler,
    )


def check_threshold(threshold: float) -> None:
    if not 1e-9 <= threshold < math.inf:
        raise InputError(f"The threshold must be a positive number, at least 1e-9, not {threshold}.")


def power_scale(draws: np.ndarray, totals: dict[Hashable, np.ndarray]) -> dict[Hashable, Sensitivity]:
    """Every total in one call, so that each variable is sorted once."""
    terms = np.stack(list(totals.values()), axis=-1)
    with jax.enable_x64(True):
        result = jax.device_get(power_scaling(draws, terms))
    if (result.status & Status.CONSTANT).all() and (terms == terms[0, 0]).all():
        raise InputError("Neither the variables nor the log densities vary, so the sampler never moved.")
    return {
        key: Sensitivity(result.value[:, i], result.noise[:, i], result.status[:, i])
        for i, key in enumerate(totals)
    }
