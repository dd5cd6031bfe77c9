"""Agreement indices of a table of dates, an OxCal model or an OxCal result."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from jaxdiag._core.errors import InputError
from jaxdiag._core.progress import Progress, silent
from jaxdiag._core.text import Names, as_names
from jaxdiag.agreement import THRESHOLD
from jaxdiag.chronology.evaluation import evaluate
from jaxdiag.chronology.model import Model
from jaxdiag.chronology.outcome import Outcome
from jaxdiag.chronology.radiocarbon.curves import CurvePoints
from jaxdiag.io.dates.read import read_dates
from jaxdiag.io.text.files import PathLike
from jaxdiag.report.dates.agreement_tables import (
    BORDERLINE,
    NOT_JUDGED,
    POOR,
    index_verdict,
    row_verdict,
    sequence_verdict,
    tables,
)
from jaxdiag.report.dates.agreement_text import render, total_lines
from jaxdiag.report.dates.calibration import curves_of
from jaxdiag.report.dates.oxcal_indices import recompute
from jaxdiag.report.dates.ranges import with_plain_ranges
from jaxdiag.report.dates.sequence_tables import (
    duration_table,
    flat_durations,
    flat_left_out,
    influence_table,
    left_out_table,
)
from jaxdiag.report.display import spreadsheet
from jaxdiag.report.display.base import OfDates
from jaxdiag.report.display.layout import View
from jaxdiag.report.display.tables import json_rows, tally


@dataclass(frozen=True, repr=False, eq=False)
class AgreementReport(OfDates):
    """The result of :func:`jaxdiag.report.agreement`. Print it to read it. Indices are fractions."""

    kind = "agreement"

    table: pd.DataFrame
    """One row for each measurement, indexed by name."""
    groups: pd.DataFrame
    events: pd.DataFrame
    """Boundaries and other events with no measurement."""
    outcome: Outcome
    """Every item in the model's order, with its distributions."""
    curves: dict[str, str | None]
    resolution: float | None
    durations: pd.DataFrame
    """The interval and the span between each two neighbouring boundaries, in years."""
    influence: pd.DataFrame | None = None
    left_out: pd.DataFrame | None = None
    """These two only if they were asked for."""

    @property
    def has_sequences(self) -> bool:
        """Whether jaxdiag summed any."""
        return any(entry.sequenced for entry in self.outcome.entries)

    @property
    def overall(self) -> float:
        return self.outcome.overall

    @property
    def model(self) -> float:
        """A_model. For an OxCal result it is the printed value, since it needs the joint posterior."""
        return self.outcome.model

    @property
    def notes(self) -> list[str]:
        return self.outcome.notes

    @property
    def totals(self) -> pd.DataFrame:
        """A_overall and A_model with their verdicts, where the model has them."""
        outcome, rows = self.outcome, []
        computed_here = outcome.oxcal_version is None
        if outcome.count:
            rows.append(("A_overall", outcome.overall, outcome.printed_overall, True))
        if (outcome.count and computed_here) or not math.isnan(outcome.model):
            rows.append(
                ("A_model", outcome.model, math.nan if computed_here else outcome.model, computed_here)
            )
        totals = pd.DataFrame(rows, columns=["name", "agreement", "printed_agreement", "recomputed"])
        verdicts = [index_verdict(value, printed) for _, value, printed, _ in rows]
        if self.has_sequences:
            settled = all(entry.settled for entry in outcome.entries)
            verdicts = [sequence_verdict(value, settled) for value in totals["agreement"]]
        return totals.assign(threshold=THRESHOLD, verdict=verdicts).set_index("name")

    @property
    def judged(self) -> bool:
        """Whether anything in the model could disagree with anything else."""
        return bool(self.outcome.count or (~self.groups["verdict"].isin(NOT_JUDGED)).any())

    @property
    def ok(self) -> bool:
        """Whether something was judged, and all that was judged is ``ok``."""
        parts = self.table, self.groups, self.events, self.totals
        return self.judged and all(part["verdict"].isin(["ok", *NOT_JUDGED]).all() for part in parts)

    def to_dict(self) -> dict[str, Any]:
        parts = {"rows": self.table, "groups": self.groups, "events": self.events}
        extras = {"durations": self.durations, "influence": self.influence, "left_out": self.left_out}
        indices = {
            "overall": self.overall,
            "model": self.model,
            "printed_overall": self.outcome.printed_overall,
        }
        return {
            **{key: with_plain_ranges(json_rows(part)) for key, part in parts.items()},
            **{key: value if math.isfinite(value) else None for key, value in indices.items()},
            **{key: None if part is None else json_rows(part) for key, part in extras.items()},
            "count": self.outcome.count,
            "threshold": THRESHOLD,
            "ok": self.ok,
            "oxcal_version": self.outcome.oxcal_version,
            "curves": self.curves,
            "resolution": self.resolution,
            "notes": self.notes,
        }

    def to_csv(self, *, bp: bool = False) -> str:
        """One table, whose ``part`` column says which of the report's tables a row is from."""
        parts = {"row": self.table, "group": self.groups, "event": self.events, "total": self.totals}
        parts["duration"] = flat_durations(self.durations)
        if self.influence is not None:
            parts["influence"] = self.influence
        if self.left_out is not None:
            parts["left_out"] = flat_left_out(self.left_out)
        rows = [{"part": key, **row} for key, part in parts.items() for row in json_rows(part)]
        return spreadsheet.to_csv(pd.DataFrame(rows).set_index("name"), bp=bp)

    def in_short(self) -> list[Text]:
        events = self.events[self.events["verdict"] != "ok"]
        parts = {"Measurements": self.table, "Groups": self.groups, "Events": events}
        return [
            *total_lines(self),
            *(tally(name, part["verdict"]) for name, part in parts.items() if len(part)),
        ]

    def settings(self) -> dict[str, Any]:
        curves = [*self.curves, *self.outcome.oxcal_curves]
        return {"curves": curves, "resolution in years": self.resolution, "OxCal": self.outcome.oxcal_version}

    def laid_out(self, view: View) -> RenderableType:
        return render(self, view)


def agreement(
    source: Any,
    *,
    curve: PathLike | CurvePoints | None = None,
    delta_r: float | None = None,
    delta_r_error: float | None = None,
    resolution: float | None = None,
    influence: bool | Names = False,
    leave_one_out: bool = False,
    progress: Progress = silent,
) -> AgreementReport:
    """Judge a table of dates (a file or a DataFrame), a .oxcal file or a model; or recompute a .js result.

    ``curve`` is for a table's rows that give none, and ΔR for those on that curve that give none.

    For a model with a Sequence, ``influence`` adds the derivatives of the boundaries, the totals, and the
    indices of the dates that it names or, if True, of those that do not pass. ``leave_one_out`` adds the
    model without each date. ``progress`` is called with each stage and the share of it done, or None.
    """
    read = read_dates(
        source, curve=curve, delta_r=delta_r, delta_r_error=delta_r_error, resolution=resolution
    )
    if (influence or leave_one_out) and not (
        isinstance(read, Model) and any(item.kind == "Sequence" for item in read.items)
    ):
        raise InputError(
            "Derivatives and dates left out need a model with a Sequence, not a table or a result."
        )
    if isinstance(read, Model):
        return _of_model(read, influence, leave_one_out, progress)
    outcome = recompute(read)
    if not outcome.entries:
        raise InputError("This OxCal result holds no dates.")
    return AgreementReport(*tables(outcome.entries), outcome, {}, None, duration_table([]))


def _of_model(
    model: Model, influence: bool | Names, leave_one_out: bool, progress: Progress
) -> AgreementReport:
    outcome, solved = evaluate(model, progress)
    durations = duration_table(outcome.durations)
    report = AgreementReport(*tables(outcome.entries), outcome, curves_of(model), model.resolution, durations)
    if influence:
        flagged = [
            e.name
            for e in outcome.entries
            if e.sequenced and e.constrained and row_verdict(e) in (POOR, BORDERLINE)
        ]
        names = flagged if isinstance(influence, bool) else as_names(influence)
        report = replace(report, influence=influence_table(solved, outcome, names, progress))
    return replace(report, left_out=left_out_table(solved, outcome, progress)) if leave_one_out else report
