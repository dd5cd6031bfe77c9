"""The kernel's results as a table with a verdict on each row."""

import numpy as np
import pandas as pd

from jaxdiag.report.fits.sensitivity.blind_spots import BlindSpots
from jaxdiag.report.fits.sensitivity.verdicts import Verdict, draws_needed, judge, levels
from jaxdiag.sensitivity import Sensitivity

_COLUMNS = ["prior", "prior_noise", "likelihood", "likelihood_noise", "verdict", "reason", "draws_needed"]


def verdict_table(
    names: list[str],
    draws: int,
    priors: Sensitivity | None,
    likelihoods: Sensitivity | None,
    blind_spots: BlindSpots,
    threshold: float,
) -> pd.DataFrame:
    statuses = np.bitwise_or.reduce([r.status for r in (priors, likelihoods) if r is not None]).tolist()
    prior, likelihood = (
        np.full((2, len(names)), np.nan) if r is None else np.array([r.value, r.noise])
        for r in (priors, likelihoods)
    )
    prior_levels, likelihood_levels = (
        levels(value, noise, threshold).tolist() for value, noise in (prior, likelihood)
    )
    prior_noise, likelihood_noise = prior[1].tolist(), likelihood[1].tolist()
    verdicts = []
    for i, status in enumerate(statuses):
        verdict = judge(None if priors is None else prior_levels[i], likelihood_levels[i], status)
        if verdict.verdict == "inconclusive":
            verdict = Verdict(verdict.verdict, verdict.reason, draws_needed(prior_noise[i], threshold, draws))
        elif verdict.verdict == "ok":
            moved = likelihood_levels[i] == "high"
            needed = (
                None if moved or likelihoods is None else draws_needed(likelihood_noise[i], threshold, draws)
            )
            verdict = blind_spots.review(
                names[i], data_move_it=moved, all_flat=prior_noise[i] == 0, needed=needed
            )
        verdicts.append(verdict)
    words, reasons, needs = zip(*verdicts, strict=True)
    columns = *prior, *likelihood, list(words), list(reasons), np.array(needs, float)
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), pd.Index(names, name="name"))
