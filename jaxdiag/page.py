"""A report as one self-contained web page."""

import base64
import io
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jax

from jaxdiag import __version__
from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing, printable
from jaxdiag.plot.panels import Panel, figure_of, panels_of
from jaxdiag.report.display.base import Judged, Readable
from jaxdiag.report.display.layout import View

_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "xarray")


def to_html(report: Readable, *, title: str | None = None, fold: bool = True, bp: bool = False) -> str:
    """One page to share: the verdict, what to do, the tables and plots, and the options and versions used.

    The page holds no script and loads nothing. Save it as UTF-8.

    Args:
        report: Any report from ``jd.check`` or ``jd.report``.
        title: The page's heading.
        fold: If False, show every row of a long table.
        bp: Give calendar years as cal BP.

    Example:
        >>> import jaxdiag as jd
        >>> "Does not pass" in to_html(jd.check(jd.data.EIGHT_SCHOOLS), title="Eight schools")
        True
    """
    if not isinstance(report, Readable):
        raise InputError(f"Expected a report, such as jd.check(fit), but got {type(report).__name__}.")
    return page_of(report, str(title or f"jaxdiag {report.kind}"), View(fold, bp, shared=True), {})


def page_of(report: Readable, title: str, view: View, given: Mapping[str, Any]) -> str:
    used = {
        **given,
        **(report.settings() if isinstance(report, Judged) else {}),
        "jaxdiag": __version__,
        "libraries": [f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in _LIBRARIES)],
        "device": jax.devices()[0].device_kind,
    }
    return report.in_template(
        "page.html",
        view,
        title=printable(title),
        plots=[(_as_png(panel), panel.caption) for panel in panels_of(report, bp=view.bp)],
        used={name: _in_words(value) for name, value in used.items() if value not in (None, (), [], {})},
    )


def _as_png(panel: Panel) -> str:
    """Pixels keep a page small however many variables are drawn."""
    figure_of([panel]).savefig(image := io.BytesIO(), format="png", dpi="figure")
    return base64.b64encode(image.getvalue()).decode()


def _in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, bool):
        return "yes" if value else "no"
    return listing(value, 200) if isinstance(value, list | tuple) else printable(str(value))
