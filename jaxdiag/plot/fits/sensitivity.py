"""Prior against likelihood sensitivity."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxdiag.plot.common import AS_TEXT, given_or_new, label
from jaxdiag.report.fits.sensitivity.result import SensitivityReport

_MARKS = {  # Okabe and Ito's colours, and shapes that survive printing in grey
    "conflict": ("#D55E00", "D"),
    "weak-likelihood": ("#E69F00", "v"),
    "prior-sensitive": ("#CC79A7", "^"),
    "at-bound": ("#56B4E9", ">"),
    "uninformed": ("#0072B2", "s"),
    "inconclusive": ("#777777", "X"),
    "undefined": ("#000000", "P"),
    "ok": ("#009E73", "o"),
}
_THRESHOLD_LINE: dict[str, Any] = {"color": "0.5", "linestyle": "--", "linewidth": 0.8, "zorder": 0}
_MOST_NAMES = 30


def sensitivity(report: SensitivityReport, *, ax: Axes | None = None) -> Axes:
    """Plot each variable's prior against its likelihood sensitivity, with bars of ± noise.

    If the fit has only one of the two, its largest values are plotted against the variables' names.
    """
    ax = given_or_new(ax)
    given = [name for name in ("prior", "likelihood") if getattr(report, name).terms]
    rows = report.table.dropna(subset=given).sort_values(given[0], ascending=False)
    title = "Power-scaling sensitivity, ± noise"
    if len(given) == 2:
        _both(ax, rows, report.threshold)
    else:
        _one(ax, rows.head(_MOST_NAMES), given[0])
        title += f"\nthe largest {_MOST_NAMES} of {len(rows):,}" * (len(rows) > _MOST_NAMES)
    if missing := len(report.table) - len(rows):
        title += f"\n{missing:,} constant or non-finite, not shown"
    ax.axvline(report.threshold, label=f"threshold {report.threshold:g}", **_THRESHOLD_LINE)
    ax.set(
        title=title, xlabel=f"{given[0]} sensitivity", xlim=(-0.02 * ax.get_xlim()[1], 1.1 * ax.get_xlim()[1])
    )
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    if len(given) == 2:
        _name_points(ax, rows)
    return ax


def _both(ax: Axes, rows: pd.DataFrame, threshold: float) -> None:
    _points(ax, rows, "prior", rows["likelihood"].to_numpy(), rows["likelihood_noise"].to_numpy())
    ax.axhline(threshold, **_THRESHOLD_LINE)
    top = 1.05 * ax.get_ylim()[1]
    ax.set(ylabel="likelihood sensitivity", ylim=(-0.02 * top, top))


def _one(ax: Axes, rows: pd.DataFrame, component: str) -> None:
    positions = -np.arange(len(rows))
    _points(ax, rows, component, positions, None)
    ax.set_yticks(positions, list(map(label, rows.index)), fontsize="small", **AS_TEXT)


def _points(ax: Axes, rows: pd.DataFrame, component: str, y: np.ndarray, y_noise: np.ndarray | None) -> None:
    for rank, (verdict, (colour, marker)) in enumerate(_MARKS.items()):
        chosen = (rows["verdict"] == verdict).to_numpy()
        if chosen.any():
            ax.errorbar(
                rows[component].to_numpy()[chosen],
                y[chosen],
                xerr=rows[f"{component}_noise"].to_numpy()[chosen],
                yerr=None if y_noise is None else y_noise[chosen],
                fmt=marker,
                color=colour,
                ecolor=(colour, 0.4),
                elinewidth=1,
                markersize=5,
                label=f"{verdict} ({chosen.sum():,})",
                zorder=2.9 - rank / 10,
            )


def _name_points(ax: Axes, rows: pd.DataFrame) -> None:
    """Name flagged points first, skipping a name that would cover another."""
    rows = rows.sort_values("verdict", key=lambda verdicts: verdicts.map(list(_MARKS).index), kind="stable")
    taken: list[Any] = []
    for row in rows.head(_MOST_NAMES).itertuples():
        name = ax.annotate(
            label(row.Index),
            (row.prior, row.likelihood),
            xytext=(4, 4),
            textcoords="offset points",
            fontsize="x-small",
            in_layout=False,
            **AS_TEXT,
        )
        extent = name.get_window_extent().expanded(1.2, 1.1)  # the layout may yet narrow the axes
        if extent.count_overlaps(taken):
            name.remove()
        else:
            taken.append(extent)
