"""What a sensitivity report holds."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from jaxdiag._core.text import listing
from jaxdiag.io.fits.stan_terms import TOTALS
from jaxdiag.report.display.base import Judged
from jaxdiag.report.display.layout import View
from jaxdiag.report.display.rows import constants_in, judged_verdicts, not_ok
from jaxdiag.report.display.tables import json_rows, tally
from jaxdiag.report.fits.sensitivity.text import render
from jaxdiag.report.fits.terms.choice import Scaled


@dataclass(frozen=True)
class Alternative:
    """The result when vectors of standard normals, which may be non-centred offsets, are not scaled."""

    prior_terms: list[str]
    table: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class SensitivityReport(Judged):
    """The result of :func:`jaxdiag.report.sensitivity`. Print it to read it."""

    kind = "sensitivity"

    table: pd.DataFrame
    """One row for each element, indexed by name, in the posterior's order."""
    prior: Scaled
    likelihood: Scaled
    alternative: Alternative | None
    threshold: float
    chains: int
    draws: int
    """For each chain."""
    sampler: str

    @property
    def constants(self) -> list[str]:
        """The elements that do not vary, and so need no verdict."""
        return constants_in(self.table)

    @property
    def ok(self) -> bool:
        """Whether every verdict is ``ok``, constants aside."""
        return not not_ok(self.table)

    def to_dict(self) -> dict[str, Any]:
        alternative = self.alternative
        return {
            "rows": json_rows(self.table),
            "ok": self.ok,
            "constants": self.constants,
            "threshold": self.threshold,
            "chains": self.chains,
            "draws": self.draws,
            "prior": asdict(self.prior),
            "likelihood": {"terms": self.likelihood.terms, "left_out": self.likelihood.left_out},
            "alternative": alternative
            and {"prior_terms": alternative.prior_terms, "rows": json_rows(alternative.table)},
        }

    def in_short(self) -> list[Text]:
        return [tally("Sensitivity", judged_verdicts(self.table))]

    @property
    def judged(self) -> bool:
        return len(self.constants) < len(self.table)

    def term_caveats(self) -> list[str]:
        unscaled = [name for name in self.prior.left_out if name not in self.prior.hierarchical]
        is_total = TOTALS["log_prior"] in self.prior.terms
        return [f"These priors were not scaled: {listing(unscaled)}."] * bool(unscaled and not is_total)

    def caveats(self) -> list[str]:
        return [
            *self.term_caveats(),
            "Convergence was not checked, and these verdicts hold only if the chains mixed.",
        ]

    def settings(self) -> dict[str, Any]:
        terms = {"prior terms": self.prior.terms, "likelihood terms": self.likelihood.terms}
        return {"threshold": self.threshold, **terms}

    def laid_out(self, view: View) -> RenderableType:
        return render(self, view)
