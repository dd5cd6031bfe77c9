"""Convergence and sensitivity together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jax.sharding import Mesh
from rich.console import RenderableType
from rich.text import Text

from jaxdiag._core.errors import InputError
from jaxdiag._core.progress import Progress, silent
from jaxdiag._core.text import Names, listing
from jaxdiag.convergence.nested import Superchains
from jaxdiag.report import convergence_text, sensitivity_text
from jaxdiag.report.convergence_analysis import convergence
from jaxdiag.report.convergence_result import ConvergenceReport
from jaxdiag.report.fit import HOW_TO_ADD, as_run, lazily, open_fit
from jaxdiag.report.render import Readable, spaced, unwrapped
from jaxdiag.report.rows import CONSTANT, not_ok
from jaxdiag.report.sensitivity_analysis import sensitivity
from jaxdiag.report.sensitivity_result import SensitivityReport


@dataclass(frozen=True, repr=False, eq=False)
class CheckReport(Readable):
    """The result of :func:`jaxdiag.check`. Print it to read it."""

    convergence: ConvergenceReport
    sensitivity: SensitivityReport | None
    """None if the fit has no log densities."""
    selected: bool
    """Whether only some variables were asked for."""

    @property
    def undermined_by(self) -> list[str]:
        """The variables whose poor convergence puts the sensitivity verdicts in doubt."""
        rows = convergence_text.ranked(self.convergence.table)
        return [] if self.sensitivity is None else not_ok(rows[rows["verdict"] != "undefined"])

    @property
    def ok(self) -> bool:
        """Whether both reports pass. A sensitivity that could not be checked is not a pass."""
        return self.convergence.ok and self.sensitivity is not None and self.sensitivity.ok

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values that strict JSON can hold, with None for what is undefined."""
        return {
            "ok": self.ok,
            "undermined_by": self.undermined_by,
            "convergence": self.convergence.to_dict(),
            "sensitivity": self.sensitivity and self.sensitivity.to_dict(),
        }

    def _render(self, fold: bool) -> RenderableType:
        return render(self, fold=fold)


def check(
    data: Any,
    *,
    prior: Names | None = None,
    likelihood: Names | None = None,
    var_names: Names | None = None,
    threshold: float = 0.05,
    by: str | None = None,
    superchains: Superchains = None,
    estimators: bool = False,
    mesh: Mesh | None = None,
    progress: Progress = silent,
) -> CheckReport:
    """Ask whether the chains mixed, and whether the prior is driving the answer.

    ``data`` may be a NumPyro ``MCMC``, as well as a saved fit or its path.
    The arguments are those of :func:`jaxdiag.report.sensitivity` and :func:`jaxdiag.report.convergence`.

    Example:
        >>> import jaxdiag as jd
        >>> report = check(jd.data.EIGHT_SCHOOLS)
        >>> report.convergence.ok, report.sensitivity.ok
        (True, False)
    """
    run = as_run(data)
    shared: dict[str, Any] = {"var_names": var_names, "mesh": mesh, "progress": progress}
    with lazily(run or data) as opened:
        with _offering_convergence() if run else nullcontext():
            fit = open_fit(opened, var_names)
        mixing, scaling = (
            convergence(fit, by=by, superchains=superchains, estimators=estimators, **shared),
            None,
        )
        if fit.log_densities or prior is not None or likelihood is not None:
            with _offering_convergence():
                scaling = sensitivity(fit, prior=prior, likelihood=likelihood, threshold=threshold, **shared)
    return CheckReport(mixing, scaling, selected=var_names is not None)


@contextmanager
def _offering_convergence() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        alone = "Convergence can be checked alone, by jaxdiag convergence or jd.report.convergence."
        raise InputError(f"{error}\n{alone}") from None


def render(report: CheckReport, *, fold: bool = True, command: Sequence[str] = ()) -> RenderableType:
    """``command`` is the shell command that made the report; without it, hints are in Python."""
    mixing = convergence_text.render(report.convergence, fold=fold, in_shell=bool(command))
    if report.sensitivity is None:
        scaling: list[RenderableType] = list(_how_to_add())
    else:
        scaling = [sensitivity_text.render(report.sensitivity, fold=fold, command=command)]
    return spaced([[mixing], scaling, list(_conclusion(report))])


def _how_to_add() -> Iterator[Text]:
    yield Text.assemble(
        ("Power-scaling sensitivity", "bold"), ": not checked, as the fit has no log densities."
    )
    for group, how in HOW_TO_ADD.items():
        yield Text(f"To add {group}:")
        yield unwrapped(how)


def _conclusion(report: CheckReport) -> Iterator[Text]:
    """Last, where a terminal leaves it in view."""
    yield Text("In short", style="bold")
    yield Text(f"Convergence: {_tally(report.convergence.table)}.")
    yield Text(f"Sensitivity: {_tally(report.sensitivity.table) if report.sensitivity else 'not checked'}.")
    if names := report.undermined_by:
        yield Text(
            f"Poor convergence undermines the sensitivity verdicts. Do not rely on those for "
            f"{listing(names)}. The rest reweight the same draws, so they are in doubt too. "
            "Fix convergence first.",
            style="bold red",
        )
    elif report.selected and report.sensitivity:
        yield Text(
            "Only the selected variables were checked. Poor convergence of another would undermine them."
        )


def _tally(table: pd.DataFrame) -> str:
    counts = table.loc[table["reason"] != CONSTANT, "verdict"].value_counts()
    flagged_first = sorted(counts.items(), key=lambda item: item[0] == "ok")
    return ", ".join(f"{count:,} {verdict}" for verdict, count in flagged_first) or "nothing was judged"
