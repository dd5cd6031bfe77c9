"""What a convergence report holds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from jaxdiag.convergence import Stratified
from jaxdiag.report.display.base import Judged
from jaxdiag.report.display.layout import View
from jaxdiag.report.display.rows import ONLY_SELECTED, constants_in, judged_verdicts, not_ok
from jaxdiag.report.display.tables import json_rows, tally
from jaxdiag.report.fits.convergence.text import notes, render
from jaxdiag.report.fits.convergence.verdicts import MOST_DIVERGENT


class Divergences(NamedTuple):
    diverged: int
    transitions: int


@dataclass(frozen=True, repr=False, eq=False)
class ConvergenceReport(Judged):
    """The result of :func:`jaxdiag.report.convergence`. Print it to read it."""

    kind = "convergence"

    table: pd.DataFrame
    """One row for each element, indexed by name, in the posterior's order."""
    stratified: Stratified | None
    """The whole test, with one element for each row. None if each chain has a single draw."""
    by: str | None
    rhat_kind: str
    """``split``, ``nested`` or ``nested-by-chain``."""
    pooled: bool
    """Whether the chains are many and short, so that the test's segments are stretches of time."""
    divergences: Divergences | None
    never_moved: bool
    """Whether the whole posterior is constant."""
    chain_names: list[str]
    draws: int
    """For each chain."""
    sampler: str
    selected: bool
    """Whether only some variables were asked for."""

    @property
    def chains(self) -> int:
        return len(self.chain_names)

    @property
    def constants(self) -> list[str]:
        """The elements that do not vary, and so need no verdict."""
        return constants_in(self.table)

    @property
    def ok(self) -> bool:
        """Whether every verdict is ``ok``, constants aside, and the sampler moved and seldom diverged."""
        return not (not_ok(self.table) or self.never_moved or self.too_divergent)

    @property
    def too_divergent(self) -> bool:
        """Whether over 1% of transitions diverged, which fails the fit whatever its rows say."""
        found = self.divergences
        return found is not None and found.diverged > MOST_DIVERGENT * found.transitions

    @property
    def judged(self) -> bool:
        return len(self.constants) < len(self.table)

    @property
    def notes(self) -> list[str]:
        """What to know about the fit as a whole."""
        return list(notes(self))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": json_rows(self.table),
            "ok": self.ok,
            "constants": self.constants,
            "chains": self.chains,
            "draws": self.draws,
            "rhat_kind": self.rhat_kind,
            "by": self.by,
            "divergences": None if self.divergences is None else self.divergences.diverged,
            "notes": self.notes,
        }

    def in_short(self) -> list[Text]:
        failure = Text("Too many transitions diverged.", style="bold red")
        return [tally("Convergence", judged_verdicts(self.table)), *[failure] * self.too_divergent]

    def divergence_caveats(self) -> list[str]:
        found = self.divergences
        return ["{:,} of {:,} transitions diverged.".format(*found)] if found and found.diverged else []

    def caveats(self) -> list[str]:
        return self.divergence_caveats() + [ONLY_SELECTED] * self.selected

    def settings(self) -> dict[str, Any]:
        return {"R-hat": self.rhat_kind, "stratified by": self.by}

    def laid_out(self, view: View) -> RenderableType:
        return render(self, view)
