"""Which terms of the prior and the likelihood a report scales."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr
from rich.text import Text

from jaxdiag._core.errors import InputError
from jaxdiag._core.progress import Progress, silent
from jaxdiag._core.text import Names, listing
from jaxdiag.io.fits.stan_terms import TOTALS
from jaxdiag.report.fits.draws.by_name import names_in
from jaxdiag.report.fits.draws.fit import HOW_TO_ADD, Fit
from jaxdiag.report.fits.terms.prior_kinds import classify
from jaxdiag.report.fits.terms.sums import Sums, choose_terms
from jaxdiag.sensitivity.noise import MIN_DRAWS

COMPONENTS = ("prior", "likelihood")


@dataclass(frozen=True)
class Scaled:
    """Which terms of the prior or the likelihood were scaled. The last four are set for default priors."""

    terms: list[str]
    left_out: list[str] = field(default_factory=list)
    hierarchical: list[str] = field(default_factory=list)
    marked: list[str] = field(default_factory=list)
    standard_normal: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    @property
    def plain_terms(self) -> list[str]:
        return [term for term in self.terms if term not in self.standard_normal]

    @property
    def mismatched(self) -> bool:
        """Whether no scaled term follows its own variable, as when the draws are out of step."""
        return bool(self.terms) and self.terms == self.hierarchical


@dataclass(frozen=True)
class Choice:
    """By component. ``groups`` and ``sums`` lack one that the fit lacks."""

    groups: dict[str, xr.Dataset]
    scaled: dict[str, Scaled]
    sums: dict[str, Sums]

    def totals(self) -> dict[str, np.ndarray]:
        return {component: sums.of(self.scaled[component].terms) for component, sums in self.sums.items()}


def choose(fit: Fit, prior: Names | None, likelihood: Names | None, progress: Progress = silent) -> Choice:
    _check_can_be_scaled(fit)
    asked = dict(zip(COMPONENTS, (prior, likelihood), strict=True))
    groups = {
        c: fit.terms(f"log_{c}") for c in asked if f"log_{c}" in fit.log_densities or asked[c] is not None
    }
    scaled = {c: _choose(groups[c], c, asked[c], fit.posterior) if c in groups else Scaled([]) for c in asked}
    return Choice(groups, scaled, {c: Sums(terms, f"log_{c}", progress) for c, terms in groups.items()})


def _check_can_be_scaled(fit: Fit) -> None:
    if not fit.log_densities:
        steps = "\n".join(f"To add {group}:\n{how}" for group, how in HOW_TO_ADD.items())
        raise InputError(f"The fit has no log_prior and no log_likelihood to scale.\n{steps}")
    check_enough_draws(fit)


def check_enough_draws(fit: Fit) -> None:
    count = fit.posterior.sizes["chain"] * fit.posterior.sizes["draw"]
    if count < MIN_DRAWS:
        raise InputError(
            f"Too few draws to tell sensitivity from noise: the fit has {count}, and at least {MIN_DRAWS} "
            "are needed. Sample for longer; a few thousand draws is usual."
        )


def _choose(terms: xr.Dataset, component: str, asked: Names | None, posterior: xr.Dataset) -> Scaled:
    chosen = choose_terms(terms, f"log_{component}", asked)
    scaled = Scaled(chosen, left_out=[name for name in names_in(terms) if name not in chosen])
    if asked is not None or component != "prior":
        return scaled
    kinds = classify(terms[chosen], posterior)
    top_level = [name for name in chosen if name not in kinds.hierarchical]
    return replace(
        scaled,
        terms=top_level or chosen,  # with no top-level term saved, the ones that were are the ones meant
        left_out=scaled.left_out + (kinds.hierarchical if top_level else []),
        **vars(kinds),
    )


def what_was_scaled(prior: Scaled, likelihood: Scaled) -> Iterator[Text]:
    yield from _terms("Prior", prior)
    yield from _terms("Likelihood", likelihood)


def _terms(component: str, scaled: Scaled) -> Iterator[Text]:
    yield Text(f"{component} terms scaled: {listing(scaled.terms, 20) or 'none in the fit'}")
    if others := [name for name in scaled.left_out if name not in scaled.hierarchical]:
        has_total = set(scaled.terms) & set(TOTALS.values())
        yield Text(f"  {'Not added to that total' if has_total else 'Not selected'}: {listing(others)}")
    if scaled.mismatched:
        yield Text(
            "  None of these is a function of its own variable alone. Scaling a hierarchical prior flags its "
            "group-level effects, so save the top-level priors. If these are, check that their draws are in "
            "the posterior's order."
        )
    elif scaled.hierarchical:
        why = "hierarchical" if scaled.hierarchical == scaled.marked else "they depend on other parameters"
        yield Text(f"  Left out, as {why}: {listing(scaled.hierarchical)}")
    if scaled.untested:
        yield Text(f"  Taken to be top-level, as the draws cannot show it: {listing(scaled.untested)}")
