"""The rows of a typed table, under whichever separator and after whatever title."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from jaxdiag._core.errors import InputError

HEADING_WITHIN = 50
_SEPARATORS = ",;\t|"


class Row(NamedTuple):
    place: str
    cells: list[str]


def records(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(
            f"line {reader.line_num}: {error}. A quotation mark is unmatched, or the file is cut off."
        ) from None


def early_rows(text: str) -> Iterator[tuple[str, list[tuple[int, list[str]]]]]:
    """Each separator, with the rows that may be the heading under it."""
    for separator in _SEPARATORS:
        yield separator, list(islice(records(text[: 2**16], separator, strict=False), HEADING_WITHIN))


def checked_width(headings: list[str], rows: Sequence[Row], text: str, separator: str) -> int:
    """People leave out empty cells at the ends of rows, but not in the last row alone."""
    width = max(at for at, heading in enumerate(headings) if heading) + 1
    for row in rows:
        if any(row.cells[width:]):
            raise InputError(
                f"{row.place} has more cells than the heading's {width}. A cell that holds {separator!r} "
                "needs quotation marks."
            )
    short = [row for row in rows if len(row.cells) < width]
    if short and short[0] is rows[-1] and not text.endswith("\n"):
        raise InputError(
            f"{short[0].place} has {len(short[0].cells)} of {width} cells, so the file looks cut off."
        )
    return width
