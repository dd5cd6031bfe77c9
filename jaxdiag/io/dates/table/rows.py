"""Find the heading and the rows of a table of dates, as spreadsheets save it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing
from jaxdiag.io.dates.table.cells import meaning_of
from jaxdiag.io.text.cells import is_missing, letters_of
from jaxdiag.io.text.delimited import HEADING_WITHIN, Row, checked_width, early_rows, records
from jaxdiag.io.text.files import excerpt

_MOST_ROWS = 200_000
_STAND_INS = {"name": ("lab", "sample"), "age": ("date",)}
_TOO_IMPORTANT = re.compile("deltar|reservoir|offset|curve|marine|^gap|^cc$")
_CURVE = re.compile(r"(?i)(intcal|shcal|marine) ?\d\d(\.14c)?")


@dataclass(frozen=True)
class Layout:
    separator: str
    line: int
    """Of the heading."""
    headings: list[str]
    columns: dict[str, int]

    @property
    def unused(self) -> list[str]:
        return [text for at, text in enumerate(self.headings) if text and at not in self.columns.values()]


class DateRow(NamedTuple):
    place: str
    """Its line in a file, or its label in a DataFrame."""
    cells: dict[str, str]
    """By meaning."""
    labels: list[str]
    """What it may be called: its name or else its group and unused cells, and any label in a DataFrame."""


def find_layout(text: str) -> Layout:
    """The heading is the early row, under any separator, with an age and the most known columns."""
    candidates = []
    for separator, early in early_rows(text):
        for line, cells in early:
            meanings = [meaning_of(cell) for cell in cells[:500]]
            if {"age", "f14c", "date"} & set(meanings):
                candidates.append((len(set(meanings) - {None}), -line, separator, cells, meanings))
    if not candidates:
        raise InputError(
            f"found no heading with an age or F14C column in its first {HEADING_WITHIN} rows. "
            f"It starts with {excerpt(text.lstrip().partition(chr(10))[0])}, and needs a heading "
            "such as “name,age,error”."
        )
    _, line, separator, headings, meanings = max(candidates, key=lambda candidate: candidate[:2])
    layout = Layout(separator, -line, headings, _columns(headings, meanings))
    for heading in layout.unused:
        may_be_the_age = "age" not in meanings and re.search("radiocarbon|14c|c14", letters_of(heading))
        if _TOO_IMPORTANT.search(letters_of(heading)) or (may_be_the_age and "age" in layout.columns):
            raise _not_understood(heading)
    return layout


def _not_understood(heading: str) -> InputError:
    return InputError(
        f"the column {excerpt(heading)} may change the calibration, but is not understood. "
        "Name it age, curve, delta_r, delta_r_error or gap, or remove it."
    )


def _columns(headings: list[str], meanings: list[str | None]) -> dict[str, int]:
    places = {m: [at for at, each in enumerate(meanings) if each == m] for m in filter(None, meanings)}
    for meaning, stand_ins in _STAND_INS.items():
        found = [places.pop(other) for other in stand_ins if other in places]
        if found and meaning not in places and not (meaning == "age" and "f14c" in places):
            places[meaning] = found[0][:1] if meaning == "name" else found[0]
    for at in places.pop("error", ()):
        if owner := _error_column(at, headings, meanings, places):
            places.setdefault(owner, []).append(at)
    for meaning, found_at in places.items():
        if len(found_at) > 1:
            names = listing(f"{headings[at]!r} (number {at + 1})" for at in found_at)
            raise InputError(f"the columns {names} could each be the {meaning}. Rename all but one.")
    return {meaning: found_at[0] for meaning, found_at in places.items()}


def _error_column(
    at: int, headings: list[str], meanings: list[str | None], places: dict[str, list[int]]
) -> str | None:
    """What a column of errors is for. A bare "±" belongs to the number before it, which may not be used."""
    before = meanings[at - 1] if at else "name"
    names_the_age = any(word in letters_of(headings[at]) for word in ("age", "14", "bp", "cra"))
    if names_the_age or f"{before}_error" in meanings or (before == "f14c" and "age" not in places):
        return "error"
    if before not in (None, "delta_r", "f14c", "gap"):
        return "error"
    if meanings.count("error") == 1 or before == "gap":
        raise InputError(
            f"the column {excerpt(headings[at])} could be the error of {excerpt(headings[at - 1])} or of "
            "the age. Name it “age error”, “delta_r error” or “F14C error”."
        )
    return before and f"{before}_error"


def rows(text: str, layout: Layout, index: Mapping[int, str]) -> Iterator[DateRow]:
    """Blank rows and # comments are passed over. ``index`` has a DataFrame's label for each line."""

    def place(line: int) -> str:
        return f"row {index[line]}" if line in index else f"line {line}"

    body = text.split("\n", layout.line)[layout.line :]
    if body and body[0].count("\n") > 2 * _MOST_ROWS:
        raise InputError(f"it is past the limit of {_MOST_ROWS:,} rows.")
    found = list(records("".join(body), layout.separator, strict=True))
    numbered = ((layout.line + line, cells) for line, cells in found if any(cells))
    filled = [(line, cells) for line, cells in numbered if not _is_comment(place(line), cells)]
    if len(filled) > _MOST_ROWS:
        raise InputError(f"it is past the limit of {_MOST_ROWS:,} rows.")
    placed = [Row(place(line), cells) for line, cells in filled]
    width = checked_width(layout.headings, placed, text, layout.separator)
    unused = [at for at in range(width) if at not in layout.columns.values()]
    for line, cells in filled:
        for at in unused:
            if at < len(cells) and _CURVE.fullmatch(cells[at]) and "curve" not in layout.columns:
                raise _not_understood(layout.headings[at])
        known = {meaning: cells[at] if at < len(cells) else "" for meaning, at in layout.columns.items()}
        labels = [known.get("name", "")]
        if is_missing(labels[0]):
            labels = [known.get("group", ""), *(cells[at] for at in unused if at < len(cells))]
        yield DateRow(place(line), known, [*labels, index.get(line, "")])


def _is_comment(place: str, cells: list[str]) -> bool:
    if not cells[0].startswith("#") or cells[0][1:2].isdigit():  # "#13" is a name
        return False
    if any(re.fullmatch(r"\d[\d.,±+/ -]*", cell) for cell in cells[1:]):
        raise InputError(f"{place} starts with # but holds numbers. Remove the row, or the #.")
    return True
