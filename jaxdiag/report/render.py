"""Tables as JSON values and as text."""

import io
from typing import Any

import pandas as pd
from rich.console import Console, RenderableType
from rich.text import Text


def json_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """One dict for each row, with its name, and None where a value is missing."""
    rows = table.reset_index()
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def unwrapped(*parts: Text | str) -> Text:
    """Lines that must reach the reader whole, such as a command to copy."""
    return Text.assemble(*parts, no_wrap=True, overflow="ignore")


def columns(titles: list[str], rows: list[list[Text]]) -> Text:
    """A table with one line for each row. rich's own would split long names to fit the terminal."""
    lines = [[Text(title, style="bold") for title in titles], *rows]
    for cells in zip(*lines, strict=True):
        width = max(cell.cell_len for cell in cells)
        for cell in cells:
            cell.align("left", width)
    joined = [Text("  ").join(line) for line in lines]
    for line in joined:
        line.rstrip()
    return unwrapped(Text("\n").join(joined))


def plain_text(renderable: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=100, color_system=None, force_jupyter=False).print(renderable, crop=False)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
