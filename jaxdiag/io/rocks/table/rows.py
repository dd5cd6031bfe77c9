"""Find the heading and the rows of a table of analyses, whose phases may be in rows or in columns."""

from itertools import islice, zip_longest

from jaxdiag._core.errors import InputError
from jaxdiag.io.rocks.table.cells import heading_of
from jaxdiag.io.text.delimited import HEADING_WITHIN, Row, checked_width, early_rows, records
from jaxdiag.petrology.oxides import oxide_named

_MOST_ROWS = 5000


def _score(cells: list[str]) -> int:
    meanings = {heading_of(cell).meaning for cell in cells[:200]} - {None, ""}
    oxides = sum(oxide_named(meaning or "") is not None for meaning in meanings)
    has_modes = "mode" in meanings and bool({"phase", "name"} & meanings)
    return len(meanings) if oxides > 1 or has_modes or {"column", "value"} <= meanings else 0


def heading_and_rows(text: str) -> tuple[Row, list[Row]]:
    """The heading is the early row with the most known names, or else the first column is."""
    options = []
    for separator, early in early_rows(text):
        options += [(_score(cells), -line, separator) for line, cells in early]
        options.append((_score([cells[0] for _, cells in early if any(cells[1:])]), 1, separator))
    known, line, separator = max(options, key=lambda option: option[:2])
    if not known:
        raise InputError(
            f"found no heading with oxides in its first {HEADING_WITHIN} rows. It needs one such as "
            "“phase,SiO2,Al2O3,FeO,MgO,mode”."
        )
    filled = ((number, cells) for number, cells in records(text, separator, strict=True) if any(cells))
    table = list(islice((row for row in filled if not row[1][0].startswith("#")), _MOST_ROWS + 1))
    if len(table) > _MOST_ROWS:
        raise InputError(f"it is past the limit of {_MOST_ROWS:,} rows.")
    rows = (
        _turned(table)
        if line > 0
        else [Row(f"line {number}", cells) for number, cells in table if number >= -line]
    )
    if len(rows) < 2:
        raise InputError("it has a heading but no analyses.")
    checked_width(rows[0].cells, rows[1:], text, separator)
    return rows[0], rows[1:]


def _turned(table: list[tuple[int, list[str]]]) -> list[Row]:
    """Phases in columns, as in a paper. Their names are in a row headed phase, or just above the oxides."""
    lines = [cells for _, cells in table]
    meanings = [heading_of(cells[0]).meaning for cells in lines]
    if "phase" not in meanings:
        first = next(
            (at for at, meaning in enumerate(meanings) if meaning not in (None, "sample", "name")), 0
        )
        if not first:
            raise InputError("the names of the phases must be in a row above the oxides.")
        lines[first - 1] = ["phase", *lines[first - 1][1:]]
    turned = zip_longest(*(cells for cells in lines if any(cells[1:])), fillvalue="")
    return [Row(f"column {number}", list(cells)) for number, cells in enumerate(turned, 1) if any(cells)]
