"""From a fit to the slopes of its summaries in log2 α."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxdiag._core.text import Names
from jaxdiag.report.fits.draws.elements import flatten_chosen, indexed_names
from jaxdiag.report.fits.draws.fit import open_fit
from jaxdiag.report.fits.draws.user_functions import draws_for
from jaxdiag.report.fits.terms.choice import choose
from jaxdiag.report.fits.workflow.slope_result import SlopeReport, slope_table, summary_rows
from jaxdiag.sensitivity import slope, summary_slopes
from jaxdiag.sensitivity.slopes import Statistic, reshaped
from jaxdiag.sensitivity.summaries import PROBABILITIES, as_probabilities


def slopes(
    data: Any,
    *,
    prior: Names | None = None,
    likelihood: Names | None = None,
    var_names: Names | None = None,
    probabilities: Sequence[float] = PROBABILITIES,
    statistics: Mapping[str, Statistic] | None = None,
) -> SlopeReport:
    """In which direction, and by how much, each summary moves when the prior or the likelihood is doubled.

    Args:
        data: What :func:`jaxdiag.report.sensitivity` takes; ``prior``, ``likelihood`` and ``var_names`` too.
        probabilities: Of the quantiles.
        statistics: Your own, by name. Each is a JAX function of a dict of pooled draws, and of weights that
            sum to 1. With these, only the variables in ``var_names`` are summarised.

    Example:
        >>> import jaxdiag as jd
        >>> report = slopes(jd.data.EIGHT_SCHOOLS, prior=["mu", "tau"], var_names="mu")
        >>> print(f"{report.table.loc[('mu', 'mean', 'prior'), 'slope']:.1f}")
        -1.1
    """
    fit, probabilities = open_fit(data, var_names), as_probabilities(probabilities)
    choice = choose(fit, prior, likelihood)
    totals, parts = choice.totals(), []
    terms = np.stack(list(totals.values()), axis=-1)
    with jax.enable_x64(True):
        if var_names is not None or not statistics:
            draws, names = flatten_chosen(fit.posterior, var_names)
            result = jax.device_get(summary_slopes(draws, terms, probabilities=probabilities))
            parts.append(summary_rows(result, names, probabilities))
        for name, statistic in (statistics or {}).items():
            own = jax.device_get(
                slope(draws_for(statistic, fit.posterior, pooled=True), terms, statistic=statistic)
            )
            labels = [(element, "value") for element in indexed_names(name, own.estimate.shape)]
            parts.append((labels, reshaped(own, (len(labels),), (len(totals),))))
    chains, length = terms.shape[:2]
    return SlopeReport(slope_table(parts, list(totals)), chains, length, scaled=choice.scaled)
