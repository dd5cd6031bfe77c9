"""Rows that sum up a table's dates, such as a mean at its foot, and would pass for one more date."""

import re
from collections.abc import Iterator, Sequence

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing
from jaxdiag.io.dates.table.rows import DateRow
from jaxdiag.io.text.cells import is_missing
from jaxdiag.io.text.files import excerpt

_CENTRE = r"(?:sub)?totals?|means?|averages?|avg|median|combined|pooled|r combine"
_STATISTIC = rf"{_CENTRE}|sum|count|min|minimum|max|maximum|sd|std|st ?dev|std ?dev|standard deviation"
_FILLER = r"weighted|wtd|error|grand|overall|sub|the|all|14c|ages?|dates?|samples?|bp|of(?: \d+)?|n \d+"
# No bare number, since Max 1 or SD-12 is a sample's name.
_ONLY_A_STATISTIC = re.compile(rf"(?:(?:{_FILLER}) )*(?:{_STATISTIC})(?: (?:{_STATISTIC}|{_FILLER}))*")
_NAMES_A_CENTRE = re.compile(rf"\b(?:{_CENTRE})\b")


def summary_notes(rows: Sequence[DateRow]) -> Iterator[str]:
    """A note on the rows that may be summaries. One that is called only by a statistic is refused."""
    groups = {_words(row.cells.get("group", "")) for row in rows} - {""}
    certain: list[tuple[str, str]] = []
    doubtful: list[tuple[str, str]] = []
    for row in rows:
        for label in row.labels:
            if _NAMES_A_CENTRE.search(words := _words(label)) or _ONLY_A_STATISTIC.fullmatch(words):
                # A spreadsheet calls its subtotals "pit Total" or "pit Average".
                is_sure = _ONLY_A_STATISTIC.fullmatch(words) or words.rpartition(" ")[0] in groups
                (certain if is_sure else doubtful).append((row.place, label))
                break
    if 0 < len(certain) < len(rows):
        place, label = certain[0]
        raise InputError(
            f"{place}: {excerpt(label)} looks like a summary of other rows, and would be counted as one more "
            "date. Remove the row, or give it another name."
        )
    # A table that holds only means sums up none of its own rows.
    names = [label for _, label in doubtful] if len(doubtful) < len(rows) else []
    if len(rows) > 2 and [row for row in rows if is_missing(row.cells.get("name", ""))] == [rows[-1]]:
        names += [rows[-1].place] * (rows[-1].place not in dict(doubtful))
    if names:
        yield f"Read as dates, though they may sum up other rows: {listing(names)}."


def _words(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", label[:80].casefold()))
