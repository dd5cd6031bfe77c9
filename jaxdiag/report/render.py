"""Tables as JSON values and as text."""

import abc
import io
import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from jaxdiag._core.text import listing, printable
from jaxdiag.report.rows import constants_in

_SHORT_TABLE, _FIRST_VARIABLES = 30, 10
_FLAGGED_ROWS, _OTHER_ROWS = 20, 5  # for each verdict, in a longer table
_UNFLAGGED = ("ok", "inconclusive", "unconstrained", "pooled")
_STYLES = {
    "conflict": "bold red",
    "not-mixed": "bold red",
    "poor": "bold red",
    "error": "bold red",
    "inconsistent": "bold red",
    "ok": "green",
    "unconstrained": "dim",
    "pooled": "dim",
    "questioned": "cyan",
    "inconclusive": "cyan",
    "undefined": "magenta",
}
_NOTEBOOK_BLOCK = '<pre style="white-space: pre; overflow-x: auto; line-height: 1.3">{code}</pre>'
_NOTEBOOK_COLOURS = TerminalTheme(  # mid-tones, which can be read on a light page and on a dark one
    (255, 255, 255),
    (0, 0, 0),
    [
        (0, 0, 0),
        (220, 60, 50),
        (30, 150, 80),
        (190, 125, 0),
        (60, 120, 220),
        (190, 80, 190),
        (0, 145, 165),
        (128,) * 3,
    ],
)


def json_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """One dict for each row, with its name, and None where a value is missing or infinite."""
    rows = table.reset_index()
    return (
        rows.astype(object).where(rows.notna() & ~rows.isin([math.inf, -math.inf]), None).to_dict("records")
    )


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


def tall_columns(cells: dict[str, list[Any]]) -> Text:
    """A table by columns, whose cells may be lists of lines. Columns with nothing in them are left out."""
    filled = {title: column for title, column in cells.items() if any(column)}
    lines = []
    for row in zip(*filled.values(), strict=True):
        for parts in zip_longest(*(cell if isinstance(cell, list) else [cell] for cell in row), fillvalue=""):
            texts = zip(filled, map(printable, parts), strict=True)
            lines.append(
                [styled_verdict(text) if title == "verdict" else Text(text) for title, text in texts]
            )
    return columns(list(filled), lines)


def explained(verdicts: pd.Series, explanations: dict[str, str]) -> Iterator[Text]:
    """For each verdict that occurs and has an explanation, the names that have it and what it means."""
    for verdict, meaning in explanations.items():
        if names := list(dict.fromkeys(verdicts.index[verdicts == verdict])):
            yield Text.assemble(styled_verdict(verdict), f" ({listing(names)}): {meaning}.")


def number(value: float, form: str) -> Text:
    return Text("-" if math.isnan(value) else format(value, form))


def with_error(value: float, error: float) -> Text:
    """Down to the error's second digit."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return number(value, ".4g")
    place = math.floor(math.log10(error)) - 1
    if -7 <= place <= 5:
        return Text("±".join(f"{round(x, -place):z.{max(0, -place)}f}" for x in (value, error)))
    digits = min(16, math.floor(math.log10(max(abs(value), error))) - place)
    return Text(f"{value:.{digits}e}±{error:.1e}")


def to_share_of(value: float, sd: float) -> str:
    """To about a hundredth of an sd."""
    if not (math.isfinite(value) and 0 < sd < math.inf):
        return number(value, ".4g").plain
    place = math.floor(math.log10(sd)) - 2
    if -8 <= place <= 6:
        return f"{value:z.{max(0, -place)}f}"
    return f"{value:.{min(17, math.floor(math.log10(max(abs(value), sd))) - place + 1)}g}"


def styled_verdict(verdict: str) -> Text:
    return Text(verdict, style=_STYLES.get(verdict, "yellow"))


def fit_size(chains: int, draws: int) -> str:
    return f"{chains:,} chain{'s' * (chains != 1)} × {draws:,} draw{'s' * (draws != 1)}"


def folded(rows: pd.DataFrame) -> pd.DataFrame:
    """A short table whole, and of a long one the first rows with each verdict."""
    if len(rows) <= _SHORT_TABLE:
        return rows
    places = rows.groupby("verdict", sort=False).indices.items()
    firsts = [own[: _OTHER_ROWS if verdict in _UNFLAGGED else _FLAGGED_ROWS] for verdict, own in places]
    return rows.iloc[np.sort(np.concatenate(firsts))]


def not_shown(rows: pd.DataFrame, shown: pd.DataFrame, in_shell: bool) -> Iterator[Text]:
    hidden = rows.loc[~rows["position"].isin(shown["position"]), "verdict"].value_counts(sort=False)
    if len(hidden):
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in hidden.items())
        yield Text(f"Not shown: {counts}. {'--all' if in_shell else 'to_text(fold=False)'} shows every row.")


def first_variables(table: pd.DataFrame, fold: bool) -> tuple[pd.DataFrame, list[Text]]:
    """Of a table with several rows for each variable, the first few variables; and a note on the rest."""
    names = table.index.unique("name")
    if not fold or len(names) <= _FIRST_VARIABLES:
        return table, []
    note = f"Not shown: {listing(names[_FIRST_VARIABLES:], 3)}. Use var_names= or to_text(fold=False)."
    return table[table.index.isin(names[:_FIRST_VARIABLES], level="name")], [Text(note)]


def row_remarks(table: pd.DataFrame, sampler: str) -> Iterator[Text]:
    if constants := constants_in(table):
        yield Text(f"Constant, so not judged: {listing(constants)}")
        if len(constants) == len(table):
            yield Text("Nothing was judged.", style="bold")
    if "stan" in sampler and table.index.str.endswith("0]").any():
        yield Text("Indices count from 0: x[0] is Stan's x[1].")


def spaced(sections: Sequence[Sequence[RenderableType]]) -> Group:
    """The sections that hold something, with a blank line between them."""
    return Group(*[part for section in sections if section for part in (Text(), *section)][1:])


def plain_text(renderable: RenderableType) -> str:
    return "\n".join(line.rstrip() for line in _printed(renderable).export_text().splitlines())


def _printed(renderable: RenderableType) -> Console:
    console = Console(file=io.StringIO(), width=100, record=True, force_jupyter=False)
    console.print(renderable, crop=False)
    return console


class Readable(abc.ABC):
    """A report that shows itself in a terminal and, in colour, in a notebook."""

    @abc.abstractmethod
    def _render(self, fold: bool) -> RenderableType: ...

    def to_text(self, *, fold: bool = True) -> str:
        """The report for people. ``fold=False`` shows every row of a long table."""
        return plain_text(self._render(fold))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        printed = _printed(self._render(True))
        return printed.export_html(theme=_NOTEBOOK_COLOURS, inline_styles=True, code_format=_NOTEBOOK_BLOCK)
