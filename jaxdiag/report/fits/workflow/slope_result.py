"""A report of derivatives of posterior summaries, in log2 α or in hyperparameters."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from jaxdiag._core.text import listing, printable
from jaxdiag.report.display.base import Readable
from jaxdiag.report.display.layout import Table, View, columns, spaced, title
from jaxdiag.report.display.numbers import to_share_of, with_error
from jaxdiag.report.display.rows import nested_index, quantile_names, why_undefined
from jaxdiag.report.display.tables import first_variables, fit_size, json_rows
from jaxdiag.report.fits.terms.choice import Scaled, what_was_scaled
from jaxdiag.sensitivity import Slope, SummarySlopes

_MOST_COLUMNS = 4


@dataclass(frozen=True, repr=False, eq=False)
class SlopeReport(Readable):
    """The result of :func:`jaxdiag.report.slopes` or :func:`jaxdiag.report.hyperparameters`."""

    kind = "slopes"

    table: pd.DataFrame
    """``estimate``, ``slope``, ``error`` and ``reason``, indexed by ``name``, ``statistic`` and ``by``."""
    chains: int
    draws: int
    scaled: dict[str, Scaled] = field(default_factory=dict)
    """For slopes in log2 α, the terms of the prior and of the likelihood."""
    hyperparameters: dict[str, float] = field(default_factory=dict)
    """Otherwise, the values at which the derivatives are taken."""
    left_out: list[str] = field(default_factory=list)
    """The other numbers that could be named as hyperparameters."""

    def to_dict(self) -> dict[str, Any]:
        terms = {component: scaled.terms for component, scaled in self.scaled.items()}
        by = {"terms": terms} if terms else {"hyperparameters": self.hyperparameters}
        return {"rows": json_rows(self.table), **by, "chains": self.chains, "draws": self.draws}

    def laid_out(self, view: View) -> RenderableType:
        rows, hidden = first_variables(self.table, view.fold)
        by = list(rows.index.unique("by"))
        blocks = [[self._block(rows, by[i : i + _MOST_COLUMNS])] for i in range(0, len(by), _MOST_COLUMNS)]
        return spaced([list(self._heading()), *blocks, [*hidden, *self._notes()]])

    def _heading(self) -> Iterator[Text]:
        per = "doubling of the power" if self.scaled else "unit of a hyperparameter"
        yield title(f"Change for each {per}, ± Monte Carlo error", f": {fit_size(self.chains, self.draws)}")
        if self.scaled:
            yield from what_was_scaled(**self.scaled)
        if self.left_out:
            yield Text(f"These could be named too: {listing(self.left_out)}")

    def _block(self, rows: pd.DataFrame, by: list[str]) -> Table:
        rows, lines, last = rows[rows.index.isin(by, level="by")], [], None
        sds = rows[rows.index.isin(["sd"], level="statistic")].groupby("name")["estimate"].first()
        for start in range(0, len(rows), len(by)):
            cells = list(rows.iloc[start : start + len(by)].itertuples())
            name, statistic, _ = cells[0].Index
            labels = [
                Text(printable(name) * (name != last)),
                Text(statistic),
                Text(to_share_of(cells[0].estimate, sds.get(name, math.nan))),
            ]
            lines.append(labels + [with_error(cell.slope, cell.error) for cell in cells])
            last = name
        at = [f"{name} = {self.hyperparameters[name]:.4g}" if self.hyperparameters else name for name in by]
        return columns(["variable", "statistic", "estimate", *map(printable, at)], lines)

    def _notes(self) -> Iterator[Text]:
        for reason, rows in self.table.groupby("reason", sort=False):
            which = listing(rows.index.unique("statistic"))
            yield Text(f"Missing for {listing(rows.index.unique('name'))} ({which}): {reason}.")


def summary_rows(
    result: SummarySlopes, names: Sequence[str], probabilities: Sequence[float]
) -> tuple[list[tuple[str, str]], Slope]:
    """One row for each statistic of each variable."""

    def interleaved(field: str) -> Any:
        mean, sd, quantiles = (getattr(part, field) for part in (result.mean, result.sd, result.quantiles))
        return np.stack([mean, sd, *quantiles], axis=1).reshape(-1, *mean.shape[1:])

    statistics = ["mean", "sd", *quantile_names(probabilities)]
    labels = [(name, statistic) for name in names for statistic in statistics]
    return labels, Slope(*map(interleaved, ("estimate", "value", "error", "status")))


def slope_table(parts: Sequence[tuple[list[tuple[str, str]], Slope]], by: Sequence[str]) -> pd.DataFrame:
    labels = [(*label, column) for rows, _ in parts for label in rows for column in by]
    fields = {
        column: np.concatenate([np.ravel(getattr(slopes, source)) for _, slopes in parts])
        for column, source in (
            ("estimate", "estimate"),
            ("slope", "value"),
            ("error", "error"),
            ("reason", "status"),
        )
    }
    reasons = [why_undefined(status) if status else math.nan for status in fields["reason"].tolist()]
    cells = fields | {"estimate": fields["estimate"].repeat(len(by)), "reason": np.array(reasons, object)}
    return pd.DataFrame(cells, nested_index(labels, ["name", "statistic", "by"]))
