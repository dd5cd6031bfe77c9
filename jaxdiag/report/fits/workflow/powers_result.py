"""What a report of finite powers holds, and its text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from rich.console import RenderableType
from rich.text import Text
from scipy.special import softmax

from jaxdiag._core.status import UNDEFINED, Status
from jaxdiag._core.text import listing, printable
from jaxdiag.report.display.base import Readable
from jaxdiag.report.display.layout import Table, View, columns, spaced, title
from jaxdiag.report.display.numbers import number, to_share_of, told_apart
from jaxdiag.report.display.tables import json_rows
from jaxdiag.report.fits.rows import first_variables, fit_size, nested_index, quantile_names
from jaxdiag.report.fits.terms.choice import Scaled, what_was_scaled
from jaxdiag.sensitivity import Reweighted, SmoothedWeights
from jaxdiag.sensitivity.noise import MIN_DRAWS
from jaxdiag.sensitivity.pareto import MAX_PARETO_K


@dataclass(frozen=True, eq=False)
class Point:
    """The posterior with one component raised to one power."""

    component: str
    alpha: float
    weights: SmoothedWeights
    posterior: Reweighted
    moved: np.ndarray | None = None
    """The draws that the weights belong to, if moment matching moved them."""

    @property
    def shares(self) -> np.ndarray:
        """The pooled weights, summing to 1."""
        return softmax(np.ravel(self.weights.log_weights).astype(np.float64))

    @property
    def pareto_k(self) -> float:
        return float(self.weights.pareto_k)

    @property
    def ess(self) -> float:
        return float(1 / (self.shares**2).sum())

    @property
    def reliable(self) -> bool:
        doubts = UNDEFINED | Status.HIGH_PARETO_K | Status.STRAINED_WEIGHTS
        return not self.weights.status & int(doubts) and self.ess + 0.5 >= MIN_DRAWS


@dataclass(frozen=True, repr=False, eq=False)
class PowerSequenceReport(Readable):
    """The result of :func:`jaxdiag.report.power_sequence`. Print it to read it."""

    kind = "power_sequence"

    sequence: list[Point]
    names: list[str]
    variables: np.ndarray
    """Their draws, shaped (chain, draw, element)."""
    probabilities: tuple[float, ...]
    scaled: dict[str, Scaled]
    obstacle: str | None
    """Why moment matching could not be tried."""

    @cached_property
    def points(self) -> pd.DataFrame:
        """``pareto_k``, ``ess``, ``matched`` and ``reliable``, indexed by ``component`` and ``alpha``."""
        rows = [(p.pareto_k, p.ess, p.moved is not None, p.reliable) for p in self.sequence]
        index = nested_index([(p.component, p.alpha) for p in self.sequence], ["component", "alpha"])
        return pd.DataFrame(rows, index, ["pareto_k", "ess", "matched", "reliable"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Summaries, distances and ``reliable``, indexed by ``name``, ``component`` and ``alpha``."""
        each = [self._columns(point) for point in self.sequence]
        cells = {column: np.stack([found[column] for found in each], axis=-1).ravel() for column in each[0]}
        labels = [(name, point.component, point.alpha) for name in self.names for point in self.sequence]
        return pd.DataFrame(cells, nested_index(labels, ["name", "component", "alpha"]))

    def _columns(self, point: Point) -> dict[str, Any]:
        found = point.posterior
        return (
            {column: getattr(found, column) for column in ("mean", "mean_error", "sd", "sd_error")}
            | dict(zip(quantile_names(self.probabilities), found.quantiles, strict=True))
            | found.distances._asdict()
            | {"reliable": (found.status & int(UNDEFINED) == 0) & point.reliable}
        )

    def to_dict(self) -> dict[str, Any]:
        chains, draws = self.variables.shape[:2]
        terms = {component: scaled.terms for component, scaled in self.scaled.items()}
        tables = {"rows": json_rows(self.table), "points": json_rows(self.points)}
        return tables | {"terms": terms, "chains": chains, "draws": draws}

    def laid_out(self, view: View) -> RenderableType:
        heading = title("The posterior at finite powers", f": {fit_size(*self.variables.shape[:2])}")
        rows, hidden = first_variables(self.table, view.fold)
        blocks = [[self._block(component, rows)] for component in self.points.index.unique("component")]
        return spaced([[heading, *what_was_scaled(**self.scaled)], *blocks, [*hidden, *self._notes()]])

    def _block(self, component: str, rows: pd.DataFrame) -> Table:
        points = self.points.loc[component]
        lines = [
            [Text(), Text("Pareto k"), *(number(k, "z.2f") for k in points["pareto_k"])],
            [Text(), Text("ESS"), *(number(ess, ",.0f") for ess in points["ess"])],
        ]
        for name, own in rows.xs(component, level="component").groupby("name", sort=False):
            for label, statistic in ((printable(name), "mean"), ("", "sd")):
                cells = (
                    _cell(row, statistic, own.xs(1.0, level="alpha")["sd"].item()) for row in own.itertuples()
                )
                lines.append([Text(label), Text(statistic), *cells])
        powers = [
            text + "†" * matched
            for text, matched in zip(told_apart(points.index), points["matched"], strict=True)
        ]
        return columns([component, "α", *powers], lines)

    def _notes(self) -> Iterator[Text]:
        if self.points["matched"].any():
            yield Text("† Reached by moment matching.")
        if not self.points["reliable"].all():
            yield Text(
                f"? Unreliable, as Pareto k is above {MAX_PARETO_K} or the ESS is too low for that k: "
                "a tail may be missed. "
                f"Refit to reach that power. {self.obstacle or ''}".rstrip()
            )
        if undefined := list(self.table.index[self.table["mean"].isna()].unique("name")):
            yield Text(f"Constant or not finite: {listing(undefined)}")


def _cell(row: Any, statistic: str, sd: float) -> Text:
    text = to_share_of(getattr(row, statistic), sd)
    return Text(text) if row.reliable or text == "-" else Text(f"{text}?", style="cyan")
