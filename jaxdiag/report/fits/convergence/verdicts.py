"""From a variable's convergence diagnostics to a verdict, and what to do about it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxdiag._core.status import UNDEFINED
from jaxdiag.report.fits.rows import NEVER_MOVED, why_undefined

LARGEST_RHAT = 1.01
LEAST_ESS = 400
LEVEL = 0.01
"""For Holm's p-values: the share of sound fits in which a test flags any variable."""
LEAST_DIFFERENCE = 0.05
"""In sds. It is the Monte Carlo error of a mean at the least ESS, which the other rules accept."""
ISOLATED_RHAT, ISOLATED_SHARE = 1.02, 0.02
"""Among many sound variables, chance lifts the odd R-hat a little above its limit."""
LARGEST_CHANCE_RHAT = 1.05
"""Chains too short to rule out more than this have not shown that they agree."""
CHANCE = "R-hat is above its limit by no more than chance"
_UNDEFINED = int(UNDEFINED)  # an enum is slow for every row

ESS_COLUMNS = {"ess_bulk": "bulk ESS", "ess_tail": "tail ESS", "ess_strata": "strata ESS"}
ADVICE = {  # most pressing first
    "not-mixed": (
        "The chains disagree, so do not trust these estimates yet. If R-hat is only a little high, sample "
        "for longer. Otherwise look for separate modes or a funnel, and reparameterise or warm up for longer."
    ),
    "divergent": (
        "The sampler diverges in this tail, so it misses part of it, and the interval is too short. "
        "Raise the target acceptance rate. If this is a group sd, non-centre its effects for a low tail, and "
        "centre them for a high one."
    ),
    "low-ess": (
        f"Fewer than {LEAST_ESS} effective draws are too few to trust the estimates or the other checks. "
        "Sample for longer, or reparameterise."
    ),
    "segments-differ": (
        "Parts of the run differ by more than chance, in a way that R-hat and ESS did not show. Plot the "
        "shares: a drift calls for a longer warm-up, and one odd chain for a look at how it adapted."
    ),
    "undefined": "No verdict is possible. Mend the cause, or leave the variable out.",
    "ok": "Every check passes. None of them can see a mode that no chain visited.",
}


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment for testing many variables. NaN stays NaN, and does not count as a test."""
    order = np.argsort(p_values)  # NaN sorts last
    tests_left = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum(np.maximum.accumulate(tests_left * p_values[order]), 1.0)
    return adjusted


def nested_by_chance(rhats: np.ndarray, p_values: np.ndarray, *, own_starts: bool) -> np.ndarray:
    """Where short chains' noise explains a nested R-hat. Small superchains give a large one when sound."""
    return (holm(p_values) >= LEVEL / 2) & (rhats <= (LARGEST_CHANCE_RHAT if own_starts else np.inf))


def whole_draws(ess: float) -> float:
    """Rounded down, so that an ESS under the limit never shows as the limit."""
    return np.floor(round(ess, 6))


def judge(row: Any) -> tuple[str, str | None]:
    """The verdict of the first rule that fails, and every rule that fails as the reason."""
    if row.stuck:
        return "not-mixed", NEVER_MOVED
    if row.rank_status & _UNDEFINED:
        return "undefined", why_undefined(row.rank_status)
    if faults := list(_faults(row)):
        return faults[0][0], "; ".join(reason for _, reason in faults)
    if row.strata_status & _UNDEFINED:
        return "undefined", why_undefined(row.strata_status)
    return "ok", CHANCE if row.rhat > LARGEST_RHAT else None


def has_only_isolated_rhats(rows: pd.DataFrame) -> bool:
    """Whether all that is wrong with a fit is an R-hat just over the limit, in a few of many rows."""
    rhats = rows["rhat"].dropna()
    few = 0 < (rhats > LARGEST_RHAT).sum() <= ISOLATED_SHARE * len(rhats)
    if not (few and rhats.max() <= ISOLATED_RHAT):
        return False
    return not any(any(_faults(row)) for row in rows.assign(rhat_is_chance=True).itertuples())


def _faults(row: Any) -> Iterator[tuple[str, str]]:
    if row.rhat > LARGEST_RHAT and not row.rhat_is_chance:
        size = "infinite, as no chain moves" if math.isinf(row.rhat) else f"{row.rhat:.5g}"
        yield "not-mixed", f"R-hat is {size}"
    if row.strays:
        yield "not-mixed", f"chains stuck at one value or in a tail: {row.strays}"
    if row.crowded:
        yield "divergent", row.crowded
    for column, name in ESS_COLUMNS.items():
        if (ess := getattr(row, column)) < LEAST_ESS:
            yield "low-ess", f"{name} is {whole_draws(ess):.0f}"
    if row.stratified_p_holm < LEVEL and row.difference >= LEAST_DIFFERENCE:
        yield "segments-differ", f"segments differ by {row.difference:.2f} sd"
