"""Calendar ranges in tables, JSON and text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd
from rich.text import Text

from jaxdiag._core.status import UNDEFINED, Status
from jaxdiag._core.text import printable
from jaxdiag.chronology.calendar import cal_bp, era_and_number, rounded_outward, year_label
from jaxdiag.chronology.radiocarbon.curves import CurvePoints
from jaxdiag.chronology.radiocarbon.ranges import ONE_SIGMA, TWO_SIGMA
from jaxdiag.chronology.radiocarbon.summaries import Interval

OFF_CURVE, CURVE_END = "off-curve", "curve-end"
EXPLANATIONS = {
    OFF_CURVE: "more than 3 sds from everything on the curve, so there is no calendar range. Check the age, "
    "the curve and ΔR; a sample from after AD 1950 needs a post-bomb curve",
    CURVE_END: "the date may lie beyond an end of the curve. Its probabilities count only the years on the "
    "curve, and … marks a range that goes on",
}


def curve_verdict(status: int) -> str:
    if status & Status.OFF_CURVE:
        return OFF_CURVE
    return "undefined" if status & UNDEFINED else CURVE_END if status & Status.CURVE_END else "ok"


def interval_text(interval: Interval, *, bp: bool) -> str:
    """Such as ``735–400 BC``, ``43 BC–AD 10`` or ``AD 1925–…``."""
    start, end = rounded_outward(interval.start, interval.end)
    if interval.open_start or interval.open_end:
        opening = "…" if interval.open_start else year_label(start, bp=bp)
        return f"{opening}–{'…' if interval.open_end else year_label(end, bp=bp)}"
    (first_era, first), (last_era, last) = era_and_number(start, bp=bp), era_and_number(end, bp=bp)
    if first_era != last_era:
        return f"{first} BC–AD {last}"
    years = f"{first}" if first == last else f"{first}{' to ' if last < 0 else '–'}{last}"
    return f"AD {years}" if first_era == "AD" else f"{years} {first_era}"


def range_lines(intervals: Sequence[Interval] | None, *, bp: bool) -> list[str]:
    """One line for each interval."""
    joined = _joined(intervals or ())
    return [interval_text(each, bp=bp) + share_text(each.probability, len(joined)) for each in joined]


def share_text(probability: float, intervals: int) -> str:
    """Left out if the heading says it. A lone interval holds more when it ends on a flat stretch."""
    is_said = intervals == 1 and min(abs(probability - level) for level in (ONE_SIGMA, TWO_SIGMA)) < 1e-3
    return "" if is_said else f" ({probability:.1%})"


def _joined(intervals: Sequence[Interval]) -> list[Interval]:
    """Intervals that leave no whole year between them once rounded read as one."""
    joined = list(intervals[:1])
    for this in intervals[1:]:
        last = joined[-1]
        if rounded_outward(*this[:2])[0] > rounded_outward(*last[:2])[1] + 1:
            joined.append(this)
        else:
            held = last.probability + this.probability
            joined[-1] = last._replace(end=this.end, probability=held, open_end=this.open_end)
    return joined


def year_text(year: float, *, bp: bool) -> str:
    return "" if math.isnan(year) else year_label(year, bp=bp)


def _as_dict(interval: Interval) -> dict[str, Any]:
    return interval._asdict() | {
        "start_cal_bp": cal_bp(interval.start),
        "end_cal_bp": cal_bp(interval.end),
        "text": interval_text(interval, bp=False),
    }


def with_plain_ranges(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows for JSON, where an interval has named fields."""
    return [{k: list(map(_as_dict, v)) if isinstance(v, list) else v for k, v in row.items()} for row in rows]


def with_written_ranges(table: pd.DataFrame, *, bp: bool) -> pd.DataFrame:
    """A table for a spreadsheet, where each list of intervals is one cell of text."""

    def written(cell: Any) -> Any:
        return " and ".join(range_lines(cell, bp=bp)) if isinstance(cell, list) else cell

    columns = [name for name, dtype in table.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    return table.assign(**{name: table[name].map(written) for name in columns})


def citations(curves: Iterable[CurvePoints]) -> dict[str, str | None]:
    return {curve.name: curve.citation for curve in curves}


def curve_lines(curves: dict[str, str | None], resolution: float) -> Iterator[Text]:
    for name, citation in curves.items():
        source = f" ({citation})" if citation else ""
        yield Text(f"{printable(name)}{source}, {resolution:g}-year steps")
