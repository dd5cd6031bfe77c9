"""The convergence kernels' results as a table with a verdict on each row."""

from typing import Any

import numpy as np
import pandas as pd

from jaxdiag._core.status import UNDEFINED, Status
from jaxdiag.convergence import Estimators, Stratified, Summary
from jaxdiag.report.fits.convergence.verdicts import has_only_isolated_rhats, holm, judge

_FIRST_COLUMNS = ["rhat", "ess_bulk", "ess_tail", "stratified_p"]
_PAPER_NUMBERS = ["e1", "e1_error", "e2", "e2_error", "largest_weight"]


def verdict_table(
    names: list[str],
    summary: Summary,
    stratified: Stratified | None,
    chance: np.ndarray | None,
    findings: dict[str, list[Any]],
) -> pd.DataFrame:
    """``chance`` is where chance explains a nested R-hat, and ``findings`` has more columns to judge by."""
    missing = np.full(len(names), np.nan)
    p_values = np.asarray(stratified.p_value) if stratified else missing
    numbers = {
        "rhat": summary.rhat,
        "ess_bulk": summary.ess_bulk,
        "ess_tail": summary.ess_tail,
        "stratified_p": p_values,
        "stratified_p_holm": holm(p_values),
        "difference": stratified.difference if stratified else missing,
        "ess_strata": stratified.ess if stratified else missing,
        "mean": summary.mean,
        "mcse_mean": summary.mcse_mean,
        "sd": summary.sd,
        "mcse_sd": summary.mcse_sd,
    }
    table = pd.DataFrame(numbers, pd.Index(names, name="name"))
    evidence = table.assign(
        rank_status=summary.status,
        strata_status=stratified.status if stratified else 0,
        rhat_is_chance=False if chance is None else chance,
        **findings,
    )
    if chance is None and has_only_isolated_rhats(evidence):
        evidence["rhat_is_chance"] = True
    verdicts, reasons = zip(*map(judge, evidence.itertuples()), strict=True)
    table.insert(len(_FIRST_COLUMNS), "verdict", verdicts)
    table.insert(len(_FIRST_COLUMNS) + 1, "reason", reasons)
    return table


def with_estimators(table: pd.DataFrame, estimators: Estimators) -> pd.DataFrame:
    rules = list(map(_paper_rule, estimators.status.tolist(), estimators.accepted.tolist()))
    return table.assign(**{name: getattr(estimators, name) for name in _PAPER_NUMBERS}, paper_rule=rules)


def _paper_rule(status: int, accepted: bool) -> str:
    if status & UNDEFINED:
        return "undefined"
    if status & Status.MISSED_STRATUM:
        return "rejected: a batch misses a stratum"
    if status & Status.ONE_STRATUM:
        return "rejected: only one stratum"
    return "accepted" if accepted else "rejected"
