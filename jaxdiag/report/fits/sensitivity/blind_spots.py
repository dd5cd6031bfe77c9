"""Where a low prior sensitivity is not enough for a pass."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from jaxdiag.io.fits.roles import VARIABLE
from jaxdiag.io.fits.stan_terms import is_stan_term, variable_of
from jaxdiag.report.fits.draws.by_name import arrays_in
from jaxdiag.report.fits.draws.elements import element_names
from jaxdiag.report.fits.draws.fit import Fit
from jaxdiag.report.fits.sensitivity.bounds import Shape, is_even
from jaxdiag.report.fits.sensitivity.verdicts import Verdict
from jaxdiag.report.fits.terms.saved_priors import Draws
from jaxdiag.report.fits.terms.scaled import Scaled

_MOST_UNKNOWN_PARAMETERS = 20  # a longer vector with no term is taken for fitted values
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

    def is_at_a_bound(self, name: str, likelihood_level: str | None) -> bool:
        """An even spread has hard edges too, but is at a bound only if the data push it there."""
        return name in self.pressed and (name not in self.even or likelihood_level == "high")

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
    even = _flat_simplexes(terms, fit.posterior)
    shaped = {names[i]: int(shapes[i]) for i in np.flatnonzero(shapes)}
    if not shaped:
        return BlindSpots(even, set(), scaled.mismatched)
    group_level = {terms.variables[name].attrs.get(VARIABLE, name) for name in scaled.hierarchical}
    sampled, pressed = fit.sampled(), set()
    says_which = bool(sampled) and not any(map(is_stan_term, scaled.terms))
    top_level = set(map(str, fit.posterior.data_vars)) - group_level - set(scaled.hierarchical)
    for name, variable in arrays_in(fit.posterior, top_level).items():
        elements = element_names(variable)
        signs = _signs_of_a_bound(name in sampled, says_which, len(elements))
        even |= {element for element in elements if shaped.get(element, 0) & Shape.EVEN}
        pressed |= {element for element in elements if shaped.get(element, 0) & signs}
    return BlindSpots(even, pressed, scaled.mismatched)


def _signs_of_a_bound(sampled: bool, says_which: bool, size: int) -> Shape:
    """A derived quantity may lie against a bound of its own, as a fitted probability does at 1."""
    if sampled:
        return Shape.DRIVEN | Shape.CAPPED | Shape.CAPPED_IF_SAMPLED
    if says_which:
        return Shape.DRIVEN if size == 1 else Shape.PLAIN  # a flat prior is easily left out
    return Shape.DRIVEN | Shape.CAPPED if size <= _MOST_UNKNOWN_PARAMETERS else Shape.PLAIN


def _flat_simplexes(terms: xr.Dataset, posterior: xr.Dataset) -> set[str]:
    """Under a flat prior on K shares, it is (1 − share)^(K − 1) that is spread evenly."""
    found: set[str] = set()
    for term_name, term in terms.variables.items():
        name = variable_of(str(term_name))
        if name not in posterior.data_vars or not term.ndim == 2 == posterior.variables[name].ndim - 1:
            continue
        if np.ptp(term.values) == 0 and np.allclose(
            (shares := Draws(posterior[name]).whole()).sum(axis=1), 1
        ):
            even = is_even((1 - shares.T) ** (shares.shape[1] - 1))
            found.update(np.array(element_names(posterior[name]))[even].tolist())
    return found
