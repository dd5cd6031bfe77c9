"""From a fit to a convergence report."""

from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.precision import is_constant, relative_step
from jaxdiag._core.status import Status
from jaxdiag._core.text import Names, listing
from jaxdiag.convergence import stratified, stratified_estimators, summary
from jaxdiag.convergence.nested import Superchains
from jaxdiag.convergence.one_ranking import are_many_and_short
from jaxdiag.report.convergence_result import ConvergenceReport, Divergences
from jaxdiag.report.convergence_table import verdict_table, with_estimators
from jaxdiag.report.convergence_verdicts import nested_by_chance
from jaxdiag.report.fit import open_fit
from jaxdiag.report.variables import flatten, flatten_chosen

_GLIMPSE = 32  # draws at the end of each chain, to look for copies in


def convergence(
    data: Any,
    *,
    var_names: Names | None = None,
    by: str | None = None,
    superchains: Superchains = None,
    estimators: bool = False,
) -> ConvergenceReport:
    """Ask of each variable whether the chains mixed.

    Args:
        data: A DataTree, an InferenceData, a dict of groups, a NumPyro MCMC, a run, or a path or paths.
        var_names: The variables, or elements such as ``"theta[0]"``, to report. By default, all.
        by: One element whose strata every variable is tested in. By default, each has its own.
        superchains: If chains started in groups from shared points: how many equal runs of consecutive
            chains there are, or a label for each chain. R-hat is then nested.
        estimators: Add the paper's estimators to the table. They change no verdict.

    Example:
        >>> import jaxdiag as jd
        >>> convergence(jd.data.EIGHT_SCHOOLS).table.loc["tau", "verdict"]
        'ok'
    """
    fit = open_fit(data, var_names, log_densities=False)
    draws, names = flatten_chosen(fit.posterior, var_names)
    chains, length = draws.shape[:2]
    chain_names = list(map(str, fit.posterior.get_index("chain")))
    _check_chains_differ(draws, chain_names)
    guide, by = (None, None) if by is None else _guide(fit.posterior, by)
    pooled = are_many_and_short(chains, length)
    with jax.enable_x64(True):
        on_device = jax.device_put(draws)
        tested = None if pooled and length == 1 else stratified(on_device, guide, pooled=pooled)
        paper = stratified_estimators(on_device, guide) if estimators else None
        ranked, tested, paper = jax.device_get((summary(on_device, superchains=superchains), tested, paper))

    chance, strays = None, [""] * len(names)
    if pooled:
        chance = nested_by_chance(ranked.rhat, ranked.nested.p_value, own_starts=superchains is None)
    if pooled and superchains is None:
        strays = [listing((chain_names[c] for c in np.flatnonzero(row)), 5) for row in ranked.nested.strays]
    table = verdict_table(names, ranked, tested, chance, strays)
    diverged = fit.divergences()
    return ConvergenceReport(
        table=table if paper is None else with_estimators(table, paper),
        stratified=tested,
        by=by,
        rhat_kind="nested" if superchains is not None else "nested-by-chain" if pooled else "split",
        pooled=pooled,
        divergences=None if diverged is None else Divergences(int(diverged.sum()), diverged.size),
        never_moved=bool((ranked.status & Status.CONSTANT).all()) and not _moves(fit.posterior),
        chain_names=chain_names,
        draws=length,
        sampler=fit.sampler,
    )


def _guide(posterior: xr.Dataset, name: str) -> tuple[np.ndarray, str]:
    values, names = flatten_chosen(posterior, name)
    if len(names) > 1:
        raise InputError(f"Stratify by one element, but {name!r} has {len(names):,}: {listing(names, 3)}.")
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        raise InputError(f"Cannot stratify by {name!r}: it is constant, or a draw is NaN or infinite.")
    return values[..., 0], names[0]


def _check_chains_differ(draws: np.ndarray, names: list[str]) -> None:
    """Copies agree perfectly and double the ESS. Chains that hardly vary can match by chance."""
    first_seen: dict[bytes, int] = {}
    for chain, values in enumerate(draws):
        first = first_seen.setdefault(values[-_GLIMPSE:].tobytes(), chain)
        is_copy = first != chain and np.array_equal(values, draws[first], equal_nan=True)
        if is_copy and (np.nan_to_num(values[1:]) != np.nan_to_num(values[:-1])).sum() >= 2 * _GLIMPSE:
            raise InputError(
                f"Chains {names[first]} and {names[chain]} hold the same draws, as when they share a seed. "
                "Remove the copy, or give each chain its own seed."
            )


def _moves(posterior: xr.Dataset) -> bool:
    """Whether anything varies by more than rounding, selected or not."""
    numeric = [n for n, v in posterior.data_vars.items() if "draw" in v.dims and v.dtype.kind not in "cmMOSU"]
    draws, _ = flatten(posterior[numeric])
    with np.errstate(invalid="ignore"):
        low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
        return bool((np.isfinite(high - low) & ~is_constant(low, high, relative_step(draws.dtype))).any())
