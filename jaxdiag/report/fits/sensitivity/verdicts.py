"""From a prior and a likelihood sensitivity to a verdict, and what to do about it."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jaxdiag.report.fits.rows import round_up, why_undefined

NOISE_MULTIPLE = 2.5
"""Chance alone exceeds this many times the noise in about 2% of runs or fewer."""

ADVICE = {  # most pressing first
    "conflict": (
        "The prior and the data pull against each other. Compare the prior with the posterior: widen or "
        "move the prior if it does not say what you believe, and otherwise check the data and the model."
    ),
    "weak-likelihood": (
        "The prior decides this, and the data add little. Justify the prior and say that the result rests "
        "on it, or get data that bear on it."
    ),
    "prior-sensitive": (
        "The prior moves this, and the data's part is not known. Refit with another plausible prior and "
        "compare; a log likelihood, or more draws, would tell a conflict from weak data."
    ),
    "at-bound": (
        "The posterior is pressed against a bound, so the bound decides it. Widen the bound and refit, or, "
        "if it cannot move, check the data and the model and say that the result rests on it."
    ),
    "uninformed": (
        "This is spread evenly between its bounds, and the data do not move it. Check that it is "
        "identified, and refit with other bounds."
    ),
    "inconclusive": "This is not settled, so do not read it as a pass.",
    "undefined": "No verdict is possible. Mend the cause, or leave the variable out.",
    "ok": "The scaled priors hardly move this, so no change is needed.",
}
_WHEN_PRIOR_IS_HIGH = {"high": "conflict", "low": "weak-likelihood", "unknown": "prior-sensitive"}
FLAGS = ("conflict", "weak-likelihood", "prior-sensitive", "at-bound", "uninformed")
NO_PRIOR = "no log prior"
UNSETTLED = "it depends on which terms are the prior"


class Verdict(NamedTuple):
    verdict: str
    reason: str | None = None
    draws_needed: int | None = None


def levels(values: np.ndarray, noise: np.ndarray, threshold: float) -> np.ndarray:
    """``low``, ``high`` or ``unknown``. NaN is unknown."""
    return np.select(
        [test(values, noise, threshold) for test in (is_low, is_high)], ["low", "high"], "unknown"
    )


def is_low(value: Any, noise: Any, threshold: float) -> Any:
    return (value < threshold) & (noise < threshold)


def is_high(value: Any, noise: Any, threshold: float) -> Any:
    return (value >= threshold) & (value > NOISE_MULTIPLE * noise)


@cache
def judge(prior_level: str | None, likelihood_level: str, status: int) -> Verdict:
    """The verdict on one variable, from its two levels."""
    if status:
        return Verdict("undefined", why_undefined(status))
    if prior_level is None:
        return Verdict("undefined", NO_PRIOR)
    if prior_level == "unknown":
        return Verdict("inconclusive", "noise hides the prior's effect")
    if prior_level == "high":
        return Verdict(_WHEN_PRIOR_IS_HIGH[likelihood_level])
    return Verdict("ok")


def under_both(first: Verdict, second: Verdict) -> Verdict:
    """From two readings of which terms are the prior: a pass or a flag only if both give it."""
    if first.verdict in (second.verdict, "inconclusive") or {first.verdict, second.verdict} <= set(FLAGS):
        return first
    return Verdict("inconclusive", UNSETTLED)


def draws_needed(noise: float, threshold: float, draws: int) -> int:
    """The draws at which any value would be either low or high."""
    return round_up(draws * (NOISE_MULTIPLE * noise / threshold) ** 2)
