"""Where a low prior sensitivity is not enough for a pass."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from jaxdiag.io.fits.roles import VARIABLE
from jaxdiag.io.fits.stan_terms import TOTALS, is_stan_term
from jaxdiag.report.fits.draws.elements import element_names
from jaxdiag.report.fits.draws.fit import Fit
from jaxdiag.report.fits.sensitivity.bounds import Shape, is_even
from jaxdiag.report.fits.sensitivity.verdicts import Verdict
from jaxdiag.report.fits.terms.saved_priors import Draws
from jaxdiag.report.fits.terms.scaled import Scaled

_OK = Verdict("ok")
_PRIOR_ALONE = Verdict("ok", "judged on the prior alone, which cannot show all that bounds decide")
_MISMATCHED = Verdict(
    "inconclusive",
    "no scaled prior is a function of its own variable; if that is meant, name the terms to scale",
)


@dataclass(frozen=True)
class BlindSpots:
    """What scaling the chosen priors could not see."""

    even: set[str]
    """Elements that are spread as a flat prior between bounds would spread them."""
    pressed: set[str]
    """Elements that are pressed against a bound."""
    mismatched: bool

    def review(self, name: str, likelihood_level: str | None, needed: int | None) -> Verdict:
        """The verdict if the prior's level is low. ``needed`` draws would settle the likelihood's."""
        if self.mismatched:
            return _MISMATCHED
        # A flat prior reads 0 even when its bounds decide everything, so only the data can clear it.
        if name in self.even and likelihood_level == "low":
            return Verdict("uninformed")
        if name in self.even and likelihood_level != "high":
            missing = "noise hides the data's effect" if likelihood_level else "there is no log likelihood"
            return Verdict("inconclusive", f"the bounds of a flat prior may decide it, and {missing}", needed)
        return _OK if likelihood_level else _PRIOR_ALONE


def find_blind_spots(
    fit: Fit, terms: xr.Dataset, scaled: Scaled, names: list[str], shapes: np.ndarray
) -> BlindSpots:
    even, pressed = _flat_simplexes(terms, fit.posterior), set()
    if shapes.any():
        group_level = {terms[name].attrs.get(VARIABLE, name) for name in scaled.hierarchical}
        exempt = _elements(fit.posterior, group_level | set(scaled.hierarchical))
        # A function of a sound sd near 0, such as exp(tau), piles against a bound of its own.
        says_which = not any(map(is_stan_term, scaled.terms)) and (sampled := fit.sampled())
        parameters = _elements(fit.posterior, sampled) if says_which else set(names)
        for name, shape in ((names[i], shapes[i]) for i in np.flatnonzero(shapes) if names[i] not in exempt):
            if shape & Shape.EVEN:
                even.add(name)
            if shape & Shape.DRIVEN or (shape & Shape.CAPPED and name in parameters):
                pressed.add(name)
    return BlindSpots(even, pressed, scaled.mismatched)


def _elements(posterior: xr.Dataset, names: set[str]) -> set[str]:
    return {
        element for name in names & set(posterior.data_vars) for element in element_names(posterior[name])
    }


def _flat_simplexes(terms: xr.Dataset, posterior: xr.Dataset) -> set[str]:
    """Under a flat prior on K shares, it is (1 − share)^(K − 1) that is spread evenly."""
    found: set[str] = set()
    for term_name, term in terms.variables.items():
        name = str(term_name).removeprefix(f"{TOTALS['log_prior']}_")
        if name not in posterior.data_vars or not term.ndim == 2 == posterior.variables[name].ndim - 1:
            continue
        if np.ptp(term.values) == 0 and np.allclose(
            (shares := Draws(posterior[name]).whole()).sum(axis=1), 1
        ):
            even = is_even((1 - shares.T) ** (shares.shape[1] - 1))
            found.update(np.array(element_names(posterior[name]))[even].tolist())
    return found
