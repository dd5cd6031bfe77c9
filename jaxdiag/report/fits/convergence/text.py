"""A convergence report for people to read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from jaxdiag._core.text import listing, printable
from jaxdiag.report.display.layout import Table, View, advice, columns, spaced, title
from jaxdiag.report.display.numbers import number, with_error
from jaxdiag.report.display.rows import CONSTANT, round_up
from jaxdiag.report.display.tables import fit_size, folded, not_shown, row_remarks, styled_verdict
from jaxdiag.report.fits.convergence.segment_words import where_segments_differ
from jaxdiag.report.fits.convergence.verdicts import (
    ADVICE,
    CHANCE,
    ESS_COLUMNS,
    LARGEST_RHAT,
    LEAST_DIFFERENCE,
    LEAST_ESS,
    LEVEL,
    MOST_DIVERGENT,
    whole_draws,
)

if TYPE_CHECKING:
    from jaxdiag.report.fits.convergence.result import ConvergenceReport

_MOST_DETAILS = 3


def render(report: ConvergenceReport, view: View) -> RenderableType:
    rows = ranked(report.table)
    shown = folded(rows, view)
    return spaced(
        [
            list(_heading(report)),
            [_table(shown), *not_shown(rows, shown, view)] if len(rows) else [],
            *(
                advice(_advice(report, *group), "Convergence")
                for group in rows.groupby("verdict", sort=False)
            ),
            list(_estimators(shown)) if "paper_rule" in rows and len(rows) else [],
            [*advice(map(Text, notes(report)), "Convergence"), *row_remarks(report.table, report.sampler)],
        ]
    )


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Rows other than constants: the most pressing verdict first, and within it the worst."""
    verdicts, least_ess = table["verdict"], table[list(ESS_COLUMNS)].min(axis=1)
    worst_first = least_ess.mask((verdicts == "not-mixed") | (table["reason"] == CHANCE), -table["rhat"])
    rows = table.assign(
        position=range(len(table)),
        least_ess=least_ess,
        rank=verdicts.map(list(ADVICE).index),
        order=worst_first.mask(verdicts == "segments-differ", -table["difference"]),
    )
    return rows[rows["reason"] != CONSTANT].sort_values(["rank", "order"], kind="stable")


def notes(report: ConvergenceReport) -> Iterator[str]:
    if report.never_moved:
        yield "No variable varies, so the sampler never moved. That is not a pass."
    if len(excused := report.table.index[report.table["reason"] == CHANCE]):
        cause = "in chains this short" if report.pooled else f"among {len(report.table):,} variables"
        yield (
            f"R-hat is above {LARGEST_RHAT} for {listing(excused)}, but by no more than chance gives "
            f"{cause}, so it is not flagged. Longer chains would bring it down."
        )
    if report.too_divergent:
        yield (
            f"Over {MOST_DIVERGENT:.0%} of transitions diverged, so the fit does not pass. "
            "The sampler could not enter some region: raise the target acceptance rate, or reparameterise."
        )
    elif report.divergences and report.divergences.diverged:
        yield (
            "So few divergences change no verdict, but may mean a region that the sampler could not "
            "enter: raise the target acceptance rate, or reparameterise."
        )
    if report.chains > report.draws:
        yield (
            f"Chains outnumber draws. If this is really {fit_size(report.draws, report.chains)}, the chain "
            "and draw axes are swapped and these results are wrong."
        )
    if report.chains == 1:
        yield "One chain can only be compared with itself. Run four, from different starts."
    if report.rhat_kind == "nested-by-chain":
        yield (
            "No superchains were given, so each chain is its own and must forget its start: R-hat measures "
            "the differences that last from the chains' first third to their last."
        )
    if report.stratified is None:
        yield "The stratified test needs two draws in each chain, so it was not run."


def _heading(report: ConvergenceReport) -> Iterator[Text]:
    by = f", in strata of {printable(report.by)}" if report.by else ""
    yield title("Convergence", f": {fit_size(report.chains, report.draws)}{by}")
    rhat = "R-hat" if report.rhat_kind == "split" else "nested R-hat"
    yield Text(
        f"Flags: {rhat} > {LARGEST_RHAT}{' beyond chance' * report.pooled}, any ESS < {LEAST_ESS}, "
        f"or Holm p < {LEVEL} with segments {LEAST_DIFFERENCE} sd apart"
    )
    if report.divergences:
        yield Text("Divergences: {:,} of {:,} transitions".format(*report.divergences))


def _table(rows: pd.DataFrame) -> Table:
    lines = [
        [
            Text(printable(row.Index)),
            number(row.rhat, ".3f" if row.rhat < 1000 else ".3g"),
            *(number(whole_draws(getattr(row, column)), ",.0f") for column in ESS_COLUMNS),
            number(row.stratified_p_holm, ".2g"),
            with_error(row.mean, row.mcse_mean),
            styled_verdict(row.verdict),
        ]
        for row in rows.itertuples()
    ]
    return columns(["variable", "R-hat", *ESS_COLUMNS.values(), "Holm p", "mean±MCSE", "verdict"], lines)


def _advice(report: ConvergenceReport, verdict: str, rows: pd.DataFrame) -> Iterator[Text]:
    words = ADVICE[verdict]
    if verdict == "low-ess":
        needed = round_up(report.draws * LEAST_ESS / report.table[list(ESS_COLUMNS)].min(axis=None))
        words += f" At this rate, each chain needs at least {needed:,} draws."
    if verdict == "ok" and report.too_divergent:
        words = "These pass, but none of their checks can see what the divergences kept the chains from."
    if verdict == "ok" and not report.table["verdict"].isin(["ok", "undefined"]).all():
        words = "These pass, but they come from the same chains as those that do not."
    yield Text.assemble(styled_verdict(verdict), f" ({len(rows):,}): {words}")
    if verdict == "undefined":
        for reason, members in rows.groupby("reason", sort=False):
            yield Text(f"  {listing(members.index, 5)}: {reason}.")
    elif verdict != "ok":
        for row in rows.head(_MOST_DETAILS).itertuples():
            where = f": {where_segments_differ(report, row.position)}" if verdict == "segments-differ" else ""
            yield Text(f"  {printable(row.Index)}: {row.reason}{where}.")


def _estimators(rows: pd.DataFrame) -> Iterator[RenderableType]:
    yield Text("The paper's estimators: E1 is the plain mean, and E2 the stratified mean", style="bold")
    lines = [
        [
            Text(printable(row.Index)),
            with_error(row.e1, row.e1_error),
            with_error(row.e2, row.e2_error),
            number(row.largest_weight, ".3g"),
            Text(row.paper_rule),
        ]
        for row in rows.itertuples()
    ]
    yield columns(["variable", "E1±error", "E2±error", "largest weight", "rule"], lines)
    yield Text("This rule rejects most short runs that are sound, so it changes no verdict.")
