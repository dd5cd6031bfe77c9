"""Dates one above another: each likelihood in outline, and its posterior filled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxdiag.chronology.radiocarbon.summaries import Density, describe
from jaxdiag.plot.common import AS_TEXT, given_or_new, label
from jaxdiag.plot.dates.calendar_axis import calendar_axis

MOST_ROWS = 100
DARK, LIGHT, FLAGGED, GROUP = "#27496d", "#c9ced6", "#c0392b", "#2e7d5b"
_PEAK = 0.72  # of a row


class Line(NamedTuple):
    name: str
    remark: str
    likelihood: Density | None
    posterior: Density | None
    colour: str = DARK
    is_group: bool = False


def height_for(rows: int) -> float:
    """In inches."""
    return 1.7 + 0.36 * min(max(rows, 3), MOST_ROWS)


def draw_stack(lines: Sequence[Line], total: int, *, bp: bool, title: str, ax: Axes | None) -> Axes:
    ax = given_or_new(ax, height=height_for(len(lines)))
    main = [line.posterior or line.likelihood for line in lines]
    summaries = iter(describe([density for density in main if density]))
    for row, (line, density) in enumerate(zip(lines, main, strict=True)):
        ax.axhline(-row, color="0.9", linewidth=0.5, zorder=0)
        if line.likelihood:
            _fill(ax, line.likelihood, -row, facecolor=LIGHT, edgecolor="0.45", linewidth=0.5)
        if line.posterior:
            _fill(ax, line.posterior, -row, facecolor=line.colour, alpha=0.8, linewidth=0)
        if density:
            starts, ends, *_ = zip(*next(summaries).ranges_95, strict=True)
            ax.hlines([-row - 0.09] * len(starts), starts, ends, color="0.15", linewidth=1)
    _name_rows(ax, lines)
    ax.set_ylim(0.7 - len(lines), 0.9)
    modelled = any(line.posterior for line in lines)
    calendar_axis(ax, bp=bp, title="Modelled date" if modelled else "Calibrated date")
    left_out = f" ({len(lines)} of {total:,} shown)" * (total > len(lines))
    ax.set_title(f"{title}{left_out}", loc="left", fontsize=10, pad=20, **AS_TEXT)
    keys = [Patch(facecolor=LIGHT, edgecolor="0.45", linewidth=0.5, label="likelihood")]
    keys += [Patch(facecolor=DARK, alpha=0.8, label="posterior")] * modelled
    bar = ax.plot([], [], color="0.15", linewidth=1, label="95.4% range")
    ax.legend(
        handles=[*keys, *bar],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize=8,
        borderpad=0,
        borderaxespad=0.3,
    )
    return ax


def _fill(ax: Axes, density: Density, base: float, **style: object) -> None:
    shown = density.trimmed(1e-3)
    ax.fill_between(shown.years, base, base + _PEAK * shown.values / shown.values.max(), **style)  # type: ignore[arg-type]


def _name_rows(ax: Axes, lines: Sequence[Line]) -> None:
    heights = 0.25 - np.arange(len(lines))
    ax.set_yticks(heights, [label(line.name) for line in lines], fontsize=9, **AS_TEXT)
    ax.tick_params(axis="y", length=0)
    for tick, line, height in zip(ax.get_yticklabels(), lines, heights, strict=True):
        tick.set_fontweight("bold" if line.is_group else "normal")
        colour = FLAGGED if line.colour == FLAGGED else "0.15"
        place = ax.get_yaxis_transform()
        ax.text(1.01, height, line.remark, transform=place, va="center", fontsize=9, color=colour, **AS_TEXT)
