"""Where a variable's segments differ, in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxdiag._core.text import printable
from jaxdiag.report.display.numbers import told_apart

if TYPE_CHECKING:
    from jaxdiag.report.fits.convergence.result import ConvergenceReport


def where_segments_differ(report: ConvergenceReport, position: int) -> str:
    """Describe the feature that gives the strongest evidence."""
    test = report.stratified
    assert test is not None
    share_p, within_p = (np.nan_to_num(p[position], nan=2) for p in (test.share_p, test.within_p))
    cuts = np.asarray(test.cuts[position])
    subject = printable(report.by) if report.by else "it"
    if test.mean_p[position] < min(share_p.min(), within_p.min()):
        return "its mean differs between segments"
    if within_p.min() < share_p.min():
        return f"its mean differs between segments while {subject} is {_interval(cuts, within_p.argmin())}"
    stratum = share_p.argmin()
    shares = np.asarray(test.shares[position])[:, stratum]
    segment = int(abs(shares - shares.mean()).argmax())
    return (
        f"{subject} is {_interval(cuts, stratum)} for {shares[segment]:.1%} of "
        f"{_segment_name(report, segment, len(shares))}, against {shares.mean():.1%} of the whole run"
    )


def _interval(cuts: np.ndarray, stratum: int | np.integer) -> str:
    words = told_apart(cuts)
    if stratum == 0:
        return f"at most {words[0]}"
    if stratum == len(cuts):
        return f"above {words[-1]}"
    return f"above {words[stratum - 1]} and at most {words[stratum]}"


def _segment_name(report: ConvergenceReport, segment: int, segments: int) -> str:
    in_chain = segments if report.pooled else segments // report.chains
    chain, part = divmod(segment, in_chain)
    chains = "the chains" if report.pooled else f"chain {printable(report.chain_names[chain])}"
    if in_chain == 2:
        return f"the {('first', 'second')[part]} half of {chains}"
    return f"part {part + 1} of {in_chain} in {chains}"
