"""The kernel's results as a table with a verdict on each row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxdiag.report.fits.rows import NEVER_MOVED
from jaxdiag.report.fits.sensitivity.blind_spots import BlindSpots
from jaxdiag.report.fits.sensitivity.verdicts import Verdict, draws_needed, judge, levels, under_both
from jaxdiag.sensitivity import Sensitivity

_COLUMNS = ["prior", "prior_noise", "likelihood", "likelihood_noise", "verdict", "reason", "draws_needed"]


@dataclass(frozen=True)
class Rows:
    """All that the verdicts rest on, but for the prior's sensitivity."""

    names: list[str]
    draws: int
    likelihoods: Sensitivity | None
    blind_spots: BlindSpots
    stuck: set[str]
    threshold: float

    def table(self, priors: Sensitivity | None, other_reading: Sensitivity | None = None) -> pd.DataFrame:
        verdicts = self._verdicts(priors)
        if other_reading is not None:
            verdicts = list(map(under_both, verdicts, self._verdicts(other_reading)))
        words, reasons, needs = zip(*verdicts, strict=True)
        numbers = *self._numbers(priors), *self._numbers(self.likelihoods)
        columns = *numbers, list(words), list(reasons), np.array(needs, float)
        return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), pd.Index(self.names, name="name"))

    def _numbers(self, result: Sensitivity | None) -> np.ndarray:
        if result is None:
            return np.full((2, len(self.names)), np.nan)
        return np.array([result.value, result.noise])

    def _levels(self, result: Sensitivity | None) -> list[str | None]:
        if result is None:
            return [None] * len(self.names)
        values, noise = self._numbers(result)
        return levels(values, noise, self.threshold).tolist()

    def _needed(self, result: Sensitivity | None, row: int) -> int | None:
        return None if result is None else draws_needed(float(result.noise[row]), self.threshold, self.draws)

    def _verdicts(self, priors: Sensitivity | None) -> list[Verdict]:
        statuses = np.bitwise_or.reduce([r.status for r in (priors, self.likelihoods) if r is not None])
        rows = zip(
            self.names, self._levels(priors), self._levels(self.likelihoods), statuses.tolist(), strict=True
        )
        verdicts = []
        for row, (name, prior, likelihood, status) in enumerate(rows):
            verdict = judge(prior, likelihood or "unknown", status)
            if name in self.stuck:
                verdict = Verdict("undefined", NEVER_MOVED)
            elif self.blind_spots.is_at_a_bound(name, likelihood) and verdict.verdict in (
                "ok",
                "inconclusive",
            ):
                verdict = Verdict("at-bound")
            elif verdict.verdict == "inconclusive":
                verdict = verdict._replace(draws_needed=self._needed(priors, row))
            elif verdict.verdict == "ok":
                needed = self._needed(self.likelihoods, row) if likelihood == "unknown" else None
                verdict = self.blind_spots.review(name, likelihood, needed)
            verdicts.append(verdict)
        return verdicts
