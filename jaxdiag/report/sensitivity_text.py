"""A sensitivity report for people to read."""

from __future__ import annotations

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Group, RenderableType
from rich.text import Text

from jaxdiag._core.text import listing, printable
from jaxdiag.io.stan_terms import TOTALS
from jaxdiag.report.fit import HOW_TO_ADD
from jaxdiag.report.render import columns, unwrapped
from jaxdiag.report.verdicts import ADVICE, CONSTANT, NO_PRIOR

if TYPE_CHECKING:
    from jaxdiag.report.sensitivity_result import Scaled, SensitivityReport

_SHORT_TABLE = 30
_FLAGGED_ROWS, _OTHER_ROWS = 20, 5  # for each verdict, in a longer table
_STYLES = {"conflict": "bold red", "ok": "green", "inconclusive": "cyan", "undefined": "magenta"}


def render(report: SensitivityReport, *, fold: bool = True, command: Sequence[str] = ()) -> RenderableType:
    """``command`` is the shell command that made the report; without it, hints are in Python."""
    rows = _ranked(report.table)
    shown = _first_of_each_verdict(rows) if fold and len(rows) > _SHORT_TABLE else rows
    sections = [
        list(_heading(report)),
        [_table(report, shown), *_folded(rows, shown, command)] if len(rows) else [],
        *([paragraph] for paragraph in _advice(rows)),
        list(_alternative(report, command)),
        list(_remarks(report)),
    ]
    return Group(*[part for section in sections if section for part in (Text(), *section)][1:])


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Rows other than constants: the most pressing verdict first, and within it the largest value."""
    rows = table.assign(position=range(len(table)), rank=table["verdict"].map(list(ADVICE).index))
    rows = rows[rows["reason"] != CONSTANT]
    return rows.sort_values(["rank", "prior", "likelihood"], ascending=[True, False, False], kind="stable")


def _first_of_each_verdict(rows: pd.DataFrame) -> pd.DataFrame:
    limits = rows["verdict"].map(lambda v: _OTHER_ROWS if v in ("ok", "inconclusive") else _FLAGGED_ROWS)
    return rows[rows.groupby("verdict").cumcount() < limits]


def _folded(rows: pd.DataFrame, shown: pd.DataFrame, command: Sequence[str]) -> Iterator[Text]:
    hidden = rows.loc[~rows["position"].isin(shown["position"]), "verdict"].value_counts(sort=False)
    if len(hidden):
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in hidden.items())
        yield Text(f"Not shown: {counts}. {'--all' if command else 'to_text(fold=False)'} shows every row.")


def _heading(report: SensitivityReport) -> Iterator[Text]:
    chains = f"{report.chains} chain{'s' * (report.chains != 1)}"
    size = f"{chains} × {report.draws:,} draws, threshold {report.threshold:g}"
    yield Text.assemble(("Power-scaling sensitivity ± noise", "bold"), f": {size}")
    yield from _terms("Prior", report.prior)
    yield from _terms("Likelihood", report.likelihood)


def _terms(component: str, scaled: Scaled) -> Iterator[Text]:
    yield Text(f"{component} terms scaled: {listing(scaled.terms, 20) or 'none in the fit'}")
    if others := [name for name in scaled.left_out if name not in scaled.hierarchical]:
        has_total = set(scaled.terms) & set(TOTALS.values())
        yield Text(f"  {'Not added to that total' if has_total else 'Not selected'}: {listing(others)}")
    if scaled.mismatched:
        yield Text(
            "  None of these is a function of its own variable alone. Scaling a hierarchical prior flags its "
            "group-level effects, so save the top-level priors. If these are, check that their draws are in "
            "the posterior's order."
        )
    elif scaled.hierarchical:
        yield Text(f"  Left out, as they depend on other parameters: {listing(scaled.hierarchical)}")
    if scaled.untested:
        yield Text(f"  Taken to be top-level, as the draws cannot show it: {listing(scaled.untested)}")


def _table(report: SensitivityReport, rows: pd.DataFrame) -> Text:
    other = report.alternative.table if report.alternative else None
    lines = []
    for row in rows.itertuples():
        cells = [Text(printable(row.Index)), _estimate(row.prior, row.prior_noise)]
        cells += [_estimate(row.likelihood, row.likelihood_noise), _verdict(row.verdict)]
        if other is not None:
            value, verdict = other["prior"].iat[row.position], other["verdict"].iat[row.position]
            change = _verdict(verdict) if verdict != row.verdict else ""
            cells.append(Text.assemble("-" if math.isnan(value) else f"{value:.3f} ", change))
        lines.append(cells)
    titles = ["variable", "prior", "likelihood", "verdict"] + ["prior without*"] * (other is not None)
    return columns(titles, lines)


def _estimate(value: float, noise: float) -> Text:
    return Text("-" if math.isnan(value) else f"{value:.3f}±{noise:.3f}")


def _verdict(verdict: str) -> Text:
    return Text(verdict, style=_STYLES.get(verdict, "yellow"))


def _advice(rows: pd.DataFrame) -> Iterator[Text]:
    for verdict, group in rows.groupby("verdict", sort=False):
        reasons = [_reason(reason, members) for reason, members in group.groupby("reason", sort=False)]
        yield Text.assemble(_verdict(verdict), f" ({len(group):,}): ", " ".join([ADVICE[verdict], *reasons]))


def _reason(reason: str, rows: pd.DataFrame) -> str:
    if reason == NO_PRIOR:
        return "The fit has no log prior."
    sentence = f"{listing(rows.index, 5)}: {reason}"
    needed = rows["draws_needed"].max()
    return f"{sentence}." if math.isnan(needed) else f"{sentence}; about {needed:,.0f} draws would settle it."


def _alternative(report: SensitivityReport, command: Sequence[str]) -> Iterator[Text]:
    if not report.prior.standard_normal:
        return
    vectors = (
        f"Standard normal priors on {listing(report.prior.standard_normal)} were scaled. That suits "
        "coefficients, but not the offsets of a non-centred model, and the fit does not say which they are."
    )
    if report.alternative is None:
        yield Text(f"{vectors} There is no other prior term to scale.")
        return
    pairs = Counter(zip(report.table["verdict"], report.alternative.table["verdict"], strict=True))
    changes = ", ".join(f"{count:,} {old} to {new}" for (old, new), count in pairs.items() if old != new)
    yield Text(f"* {vectors} Leaving them out changes {changes or 'no verdict'}. If they are offsets, use:")
    terms = report.alternative.prior_terms
    if command:
        yield unwrapped(f"  {printable(shlex.join([*command, *(w for t in terms for w in ('--prior', t))]))}")
    else:
        yield unwrapped(f"  jd.report.sensitivity(data, prior={terms!r})")


def _remarks(report: SensitivityReport) -> Iterator[Text]:
    if constants := report.constants:
        yield Text(f"Constant, so not judged: {listing(constants)}")
        if len(constants) == len(report.table):
            yield Text("Nothing was judged.", style="bold")
    if "stan" in report.sampler and report.table.index.str.endswith("0]").any():
        yield Text("Indices count from 0: x[0] is Stan's x[1].")
    for group, scaled in (("log_prior", report.prior), ("log_likelihood", report.likelihood)):
        if not scaled.terms:
            yield Text(f"The fit has no {group}. To add it:")
            yield unwrapped(HOW_TO_ADD[group])
