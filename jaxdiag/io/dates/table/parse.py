"""A table of radiocarbon dates, as a model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing
from jaxdiag.chronology.model import DeltaR, Event, Group, Model, RadiocarbonDate
from jaxdiag.chronology.radiocarbon.curves import CurvePoints, points_of
from jaxdiag.io.dates.curve_file import curve_finder
from jaxdiag.io.dates.table import rows as date_rows
from jaxdiag.io.dates.table.cells import number, truth, value_and_error
from jaxdiag.io.dates.table.summary_rows import summary_notes
from jaxdiag.io.text.cells import check_spelt_alike, is_missing, letters_of
from jaxdiag.io.text.files import MIB, PathLike, excerpt, located, read_text

_LIMIT = 32 * MIB
_METHODS = {letters_of(kind): kind for kind in ("Combine", "R_Combine", "D_Sequence")}
_LABORATORY_METHODS = ("ams", "lsc", "gpc", "conventional", "radiometric", "radiocarbon", "14c", "c14")


@dataclass(frozen=True)
class Defaults:
    """For rows that give no curve or no ΔR."""

    curve: CurvePoints | None = None
    delta_r: float | None = None
    delta_r_error: float | None = None


class _Row(NamedTuple):
    date: RadiocarbonDate
    group: str
    method: str
    gap: float | None
    place: str


def read_date_table(path: PathLike, defaults: Defaults | None = None) -> Model:
    """Read a CSV file with a name, an age and an error in each row, and optionally a curve, ΔR and group."""
    text = read_text(Path(path), _LIMIT)
    with located(path):
        return parse_date_table(text, Path(path).parent, defaults or Defaults(), {})


def parse_date_table(text: str, folder: Path, defaults: Defaults, index: Mapping[int, str]) -> Model:
    """``index`` has a DataFrame's label for each line of the text, and is empty for a file."""
    layout = date_rows.find_layout(text)
    reader = _RowReader(folder, defaults, point_is_decimal=layout.separator == ",")
    found = list(date_rows.rows(text, layout, index))
    notes = [f"Columns not used: {listing(layout.unused)}."] if layout.unused else []
    notes += summary_notes(found)
    rows = [reader.row(row.cells, row.place) for row in found]
    if defaults.curve and not any(row.date.curve is defaults.curve for row in rows):
        notes.append("Every row names another curve, so the default curve and ΔR were not used.")
    return Model(list(_grouped(rows)), notes=notes)


def typed_dates(dates: Iterable[str], defaults: Defaults, *, f14c: bool) -> Model:
    """Dates such as ``3000±30``, each of which is its own name."""
    reader = _RowReader(Path(), defaults, point_is_decimal=True)
    return Model([reader.date({"name": text, "f14c" if f14c else "age": text}, "", "") for text in dates])


class _RowReader:
    def __init__(self, folder: Path, defaults: Defaults, *, point_is_decimal: bool) -> None:
        self.find_curve, self.defaults, self.point_is_decimal = (
            curve_finder(folder),
            defaults,
            point_is_decimal,
        )
        self.reservoirs: dict[tuple[object, ...], DeltaR] = {}

    def row(self, cells: dict[str, str], place: str) -> _Row:
        group = "" if is_missing(cells.get("group", "")) else cells["group"]
        given = {key: cells[key] for key in ("method", "gap") if not is_missing(cells.get(key, ""))}
        with located(place):
            date = self.date(cells, place, group)
            gap = (
                number(given["gap"], "gap", point_is_decimal=self.point_is_decimal)
                if "gap" in given
                else None
            )
            if gap is not None and not group:
                raise InputError("a gap needs a group, which names the wiggle match.")
            method = "" if letters_of(given.get("method", "ams")) in _LABORATORY_METHODS else given["method"]
            if method and not group:
                raise InputError(
                    f"the method {excerpt(method)} has no group. Only radiocarbon dates can be read, and a "
                    f"method is one of {listing(_METHODS.values())} for the rows of a group."
                )
        return _Row(date, group, method, gap, place)

    def date(self, cells: dict[str, str], unnamed: str, group: str) -> RadiocarbonDate:
        name = cells.get("name") or unnamed
        f14c = is_missing(cells.get("age", "")) and not is_missing(cells.get("f14c", ""))
        if not f14c and is_missing(cells.get("age", "")):
            raise InputError(f"{excerpt(name)} has no age. Give one, or remove the row.")
        if f14c:
            # A plain error column is the age's, if the table has ages.
            error_cell = cells.get("f14c_error", "" if "age" in cells else cells.get("error", ""))
            value, error = self._pair(cells["f14c"], error_cell, "F14C")
        else:
            value, error = self._pair(cells["age"], cells.get("error", ""), "age")
        if error is None:
            column = "f14c_error" if f14c else "error"
            raise InputError(
                f"{excerpt(name)} has no error. Give it in a column named {column}, or as 3000±30."
            )
        curve = self.defaults.curve if is_missing(cells.get("curve", "")) else self.find_curve(cells["curve"])
        delta_r = self._reservoir(cells, curve, group or name)
        questioned = truth(cells.get("questioned", ""))
        curve = curve or points_of("IntCal20")
        date = RadiocarbonDate(
            name, value, error, curve=curve, delta_r=delta_r, f14c=f14c, questioned=questioned
        )
        if error < 1 and not f14c:
            raise InputError(
                f"{excerpt(name)} has an error of under a year. Give ages in years, not ka or pMC."
            )
        return date

    def _pair(self, value: str, error: str, what: str) -> tuple[float, float | None]:
        return value_and_error(value, error, what, point_is_decimal=self.point_is_decimal)

    def _reservoir(self, cells: dict[str, str], curve: CurvePoints | None, owner: str) -> DeltaR | None:
        """Rows of one group with the same curve and ΔR are from one reservoir, and share its error."""
        value_cell, error_cell = cells.get("delta_r", ""), cells.get("delta_r_error", "")
        if not is_missing(value_cell):
            value, error = self._pair(value_cell, error_cell, "ΔR")
            if error is None and curve is self.defaults.curve:
                error = self.defaults.delta_r_error
        elif not is_missing(error_cell):
            raise InputError("ΔR has an error but no value. Write 0 if that is meant.")
        elif curve is self.defaults.curve:
            value, error = self.defaults.delta_r or 0.0, self.defaults.delta_r_error
        else:
            return None
        if not value and not error:
            return None
        if curve is None:
            raise InputError("ΔR is given without a curve. Name one: Marine20 for a marine sample.")
        reservoir = DeltaR(value, error or 0.0, f"ΔR of {owner}")
        if is_missing(cells.get("group", "")):
            return reservoir
        return self.reservoirs.setdefault((owner, curve, value, error), reservoir)


def _grouped(rows: list[_Row]) -> Iterator[RadiocarbonDate | Group]:
    members = defaultdict(list)
    for row in rows:
        members[row.group].append(row)
    check_spelt_alike(members, "groups")
    for row in rows:
        if not row.group:
            yield row.date
        elif row is members[row.group][0]:
            with located(row.place):
                yield _group(row.group, members[row.group])


def _group(name: str, rows: list[_Row]) -> Group:
    gaps = [row.gap for row in rows if row.gap is not None]
    methods = {_METHODS.get(letters_of(row.method), row.method) for row in rows if row.method}
    if len(methods) > 1 or methods - set(_METHODS.values()):
        raise InputError(
            f"the method of the group {name!r} is {listing(map(excerpt, sorted(methods)))}. "
            f"Give one of {listing(_METHODS.values())}, or rename that column."
        )
    kind = methods.pop() if methods else "D_Sequence" if gaps else "Combine"
    if kind == "D_Sequence" and (lacking := [row for row in rows[:-1] if row.gap is None]):
        raise InputError(
            f"{lacking[0].date.name!r} in the wiggle match {name!r} has no gap. "
            "List the oldest first, each with the years to the next."
        )
    dates: list[RadiocarbonDate | Event] = [row.date for row in rows]
    if kind == "D_Sequence" and rows[-1].gap is not None:
        dates.append(Event(f"end of {name}"))
    return Group(kind, name, dates, gaps=gaps)
