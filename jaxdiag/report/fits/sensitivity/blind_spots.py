"""Where a low prior sensitivity is not enough for a pass."""

import itertools
from dataclasses import dataclass

import numpy as np
import xarray as xr

from jaxdiag.io.fits.roles import CONDITIONAL, VARIABLE
from jaxdiag.io.fits.stan_terms import TOTALS
from jaxdiag.report.fits.draws.elements import element_names
from jaxdiag.report.fits.draws.slabs import Piece, each_slab, sample_values
from jaxdiag.report.fits.sensitivity.verdicts import Verdict
from jaxdiag.report.fits.terms.choice import Scaled
from jaxdiag.report.fits.terms.prior_kinds import pairing

_PRIOR_ALONE = Verdict("ok", "judged on the prior alone, which cannot show whether bounds decide it")
_GROUP_LEVEL = Verdict("ok", "judged without its own prior, which depends on other parameters")
_CONDITIONAL = Verdict(
    "inconclusive",
    "its own prior depends on other parameters and was not scaled, so add it to the prior terms",
)
_MISMATCHED = Verdict(
    "inconclusive",
    "no scaled prior is a function of its own variable; if that is meant, name the terms to scale",
)


@dataclass(frozen=True)
class BlindSpots:
    """What scaling the chosen priors could not see."""

    flat: set[str]
    """Elements whose own prior is constant, or whose draws are spread as if it were."""
    unscaled: dict[str, Verdict]
    """Elements whose own prior was left out by default, and the best verdict that each can then have."""
    mismatched: bool

    def review(self, name: str, *, data_move_it: bool, all_flat: bool, needed: int | None) -> Verdict:
        """The verdict on an element that would be ``ok``. ``needed`` draws would settle its likelihood."""
        if self.mismatched:
            return _MISMATCHED
        # A flat prior reads 0 even when its bounds decide everything, so only the data can clear it.
        if not data_move_it and (all_flat or name in self.flat):
            missing = "there is no log likelihood" if needed is None else "noise hides the data's effect"
            return Verdict("inconclusive", f"the bounds of a flat prior may decide it, and {missing}", needed)
        return self.unscaled.get(name, Verdict("ok") if data_move_it else _PRIOR_ALONE)


def find_blind_spots(
    terms: xr.Dataset, posterior: xr.Dataset, scaled: Scaled, uniform: set[str]
) -> BlindSpots:
    unscaled: dict[str, Verdict] = {}
    for name in set(scaled.hierarchical) - set(scaled.terms):
        owners = {name, terms[name].attrs.get(VARIABLE, name)} & set(posterior.data_vars)
        for owner in owners:
            unscaled |= _without_own_prior(posterior[owner], CONDITIONAL in terms[name].attrs)
    flat = _with_flat_prior(terms, posterior) | uniform
    return BlindSpots(flat, unscaled, scaled.mismatched)


def _without_own_prior(variable: xr.DataArray, conditional: bool) -> dict[str, Verdict]:
    elements = element_names(variable)
    # One value is no population of effects: mu ~ Normal(0, sigma / 5) is a prior like any other.
    return dict.fromkeys(elements, _GROUP_LEVEL if len(elements) > 1 and not conditional else _CONDITIONAL)


def _with_flat_prior(terms: xr.Dataset, posterior: xr.Dataset) -> set[str]:
    flat: set[str] = set()
    for term_name, term in terms.data_vars.items():
        name = str(term_name).removeprefix(f"{TOTALS['log_prior']}_")
        if name not in posterior.data_vars:
            continue
        if (constant := _never_varies(term)).any():
            names, places = element_names(posterior[name]), pairing(term, posterior[name])
            # A multivariate prior has one value for all of its variable's elements.
            flat.update(
                itertools.compress(
                    names, [constant.all()] * len(names) if places is None else constant[places]
                )
            )
    return flat


def _never_varies(term: xr.DataArray) -> np.ndarray:
    """For each element. Two draws usually show that none is constant, which saves reading the rest."""
    first, last = (sample_values(term, {"chain": [at], "draw": [at]}).ravel() for at in (0, -1))
    return np.concatenate(list(each_slab(_constant_in, [term]))) if (first == last).any() else first == last


def _constant_in(pieces: list[Piece]) -> np.ndarray:
    return np.concatenate([(values == values[:1, :1]).all(axis=(0, 1)) for _, values in pieces])


def looks_uniform(draws: np.ndarray) -> np.ndarray:
    """For each element, whether each quarter of its range holds 15 to 35% of about 500 of its draws.

    A normal's end quarters hold far less.
    """
    pooled = np.arange(0, draws[..., 0].size, max(1, draws[..., 0].size // 500))
    few = draws[np.divmod(pooled, draws.shape[1])]
    with np.errstate(all="ignore"):  # a constant or non-finite element is simply not uniform
        low, width = few.min(axis=0), np.ptp(few, axis=0)
        below = [
            (few < low + edge * width).sum(axis=0, dtype=np.int16) / len(few) for edge in (0.25, 0.5, 0.75)
        ]
    return (abs(np.diff(below, axis=0, prepend=0, append=1) - 0.25) <= 0.1).all(axis=0)
