"""One variable's posterior at several powers. Every curve is drawn from weights, with no resampling."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from scipy.ndimage import gaussian_filter1d

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import check_known, suggestion
from jaxdiag.plot.common import AS_TEXT, given_or_new, label
from jaxdiag.report.display.numbers import told_apart
from jaxdiag.report.fits.workflow.powers_result import PowerSequenceReport

_BINS, _MOST_VALUES, _PILE, _TAIL = 1024, 30, 8, 0.002
_COLOURS = {"prior": "#D55E00", "likelihood": "#0072B2"}
Curve = tuple[np.ndarray, np.ndarray, dict[str, Any]]


def power_density(
    report: PowerSequenceReport, name: str, *, component: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a weighted kernel density for each power, or the probabilities of a variable with few values."""
    component = component or report.sequence[0].component
    curves, ax = list(_curves(report, name, component)), given_or_new(ax)
    values = np.unique(np.concatenate([x for x, _, _ in curves]))
    low, high = _range(curves)
    for x, weights, style in curves:
        if len(values) <= _MOST_VALUES:
            ax.plot(values, np.bincount(values.searchsorted(x), weights, len(values)), marker="o", **style)
        else:
            ax.plot(*_density(x, weights, low, high), **style)
    ax.set_ylim(bottom=0)
    return _finish(ax, name, component, "probability" if len(values) <= _MOST_VALUES else "density")


def power_ecdf(
    report: PowerSequenceReport, name: str, *, component: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the weighted cumulative distribution for each power."""
    component = component or report.sequence[0].component
    curves, ax = list(_curves(report, name, component)), given_or_new(ax)
    for x, weights, style in curves:
        ax.ecdf(x, weights, **style)
    low, high = _range(curves)
    ax.set_xlim(low - (high - low) / 50, high + (high - low) / 50)
    return _finish(ax, name, component, "cumulative probability")


def power_summary(
    report: PowerSequenceReport, name: str, *, statistic: str = "mean", ax: Axes | None = None
) -> Axes:
    """Plot a column of the report's table against α, with ± 2 Monte Carlo errors if it has them."""
    _position(report, name)
    choices = [column for column in report.table if not column.endswith(("reliable", "_error"))]
    check_known(statistic, choices, "statistic")
    ax, table = given_or_new(ax), report.table.loc[name]
    reliable = f"{statistic}_reliable" if statistic in ("mean", "sd") else "reliable"
    for component, rows in table.groupby("component", sort=False):
        alphas, values, colour = rows.index.get_level_values("alpha"), rows[statistic], _COLOURS[component]
        trusted = values.where(rows[reliable])
        ax.plot(alphas, values, ":", color=colour, linewidth=1)
        ax.plot(alphas, trusted, "o-", color=colour, label=component)
        if (error := rows.get(f"{statistic}_error")) is not None:
            ax.fill_between(
                alphas, trusted - 2 * error, trusted + 2 * error, color=colour, alpha=0.15, linewidth=0
            )
    if len(doubtful := table[~table[reliable]]):
        ax.plot(doubtful.index.get_level_values("alpha"), doubtful[statistic], "kx", label="unreliable")
    ax.set(xscale="log", xlabel="power α")
    ticks = sorted(table.index.unique("alpha"))
    ticks = ticks[:: -(-len(ticks) // 9)]
    ax.set_xticks(ticks, told_apart(ticks))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_ylabel(f"{statistic.replace('_', '-')} of {label(name)}", **AS_TEXT)
    ax.set_title("Power-scaling" + ", ± 2 Monte Carlo errors" * (f"{statistic}_error" in table))
    ax.legend(frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _position(report: PowerSequenceReport, name: str) -> int:
    if name not in report.names:
        raise InputError(f"The report has no element {name!r}. {suggestion(name, report.names)}")
    if report.table.loc[name, "mean"].isna().all():
        raise InputError(f"{name!r} cannot be plotted: it is constant, or a draw is NaN or infinite.")
    return report.names.index(name)


def _curves(report: PowerSequenceReport, name: str, component: str) -> Iterator[Curve]:
    position = _position(report, name)
    if not (points := [point for point in report.sequence if point.component == component]):
        known = list(report.points.index.unique("component"))
        raise InputError(f"The report has no component {component!r}. {suggestion(component, known)}")
    reach = max(abs(np.log(point.alpha)) for point in points)
    for point, text in zip(points, told_apart([point.alpha for point in points]), strict=True):
        shades = colormaps["Reds" if point.alpha > 1 else "Blues"]
        reliable = point.reliable_rows[position]
        style = {
            "color": "black" if point.alpha == 1 else shades(0.3 + 0.6 * abs(np.log(point.alpha)) / reach),
            "linestyle": "-" if reliable else ":",
            "label": text + ("" if reliable else ", unreliable"),
            "zorder": 2 + (point.alpha == 1),
        }
        yield (
            (report.variables if point.moved is None else point.moved)[..., position].ravel(),
            point.shares,
            style,
        )


def _quantiles(x: np.ndarray, weights: np.ndarray, *probabilities: float) -> np.ndarray:
    return np.quantile(x, probabilities, weights=weights, method="inverted_cdf")


def _range(curves: list[Curve]) -> tuple[float, float]:
    """Without the far tails, unless nothing else is left."""
    low, lower, upper, high = np.array(
        [_quantiles(x, w, _TAIL, 0.25, 0.75, 1 - _TAIL) for x, w, _ in curves]
    ).T
    reach = np.where(upper > lower, 6 * (upper - lower), np.inf)
    ends = np.array([np.maximum(low, lower - reach), np.minimum(high, upper + reach)])
    ends = ends if np.ptp(ends) else np.concatenate([x for x, _, _ in curves])
    return float(ends.min()), float(ends.max())


def _density(x: np.ndarray, weights: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """By Silverman's bandwidth for the effective draws. It is reflected at an end where draws pile up."""
    sd = np.sqrt(weights @ (x - weights @ x) ** 2)
    spread = min(sd, np.ptp(_quantiles(x, weights, 0.25, 0.75)) / 1.34 or sd) or high - low
    bandwidth = 0.9 * spread * (weights @ weights) ** 0.2
    at_low, at_high = ((abs(x - end) < bandwidth / 4).sum() >= _PILE for end in (x.min(), x.max()))
    start = max(low - 4 * bandwidth, x.min() if at_low else -np.inf)
    stop = min(high + 4 * bandwidth, x.max() if at_high else np.inf)
    masses, edges = np.histogram(x, _BINS, (start, stop), weights=weights)
    step = edges[1] - edges[0]
    grid, density = edges[:-1] + step / 2, gaussian_filter1d(masses, max(bandwidth / step, 1)) / step
    return grid[(grid >= low) & (grid <= high)], density[(grid >= low) & (grid <= high)]


def _finish(ax: Axes, name: str, component: str, quantity: str) -> Axes:
    ax.set_xlabel(label(name), **AS_TEXT)
    ax.set(ylabel=quantity, title=f"The posterior with the {component} raised to α")
    ax.legend(title="α", loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
