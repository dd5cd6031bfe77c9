"""Check the saved terms against the log density that the sampler itself recorded.

That density, less every saved term, should leave only the Jacobians of bounded variables.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag.io.fits.roles import ROLE
from jaxdiag.io.fits.stan_terms import is_stan_term
from jaxdiag.report.fits.draws.fit import LP_NAMES, Fit
from jaxdiag.report.fits.draws.slabs import event_shape, float_variables
from jaxdiag.report.fits.terms.jacobians import Slot, bound_jacobians, group_priors, pooled, usual_jacobians
from jaxdiag.report.fits.terms.scales import correlation
from jaxdiag.report.fits.terms.sums import Sums

_NEGLIGIBLE = 0.05  # nats; a term with this sd has a sensitivity under 0.01
_DRAWS_FITTED = 1000
_MOST_SCALARS = 100


@dataclass(frozen=True)
class Remainder:
    """How the saved terms differ from the sampler's."""

    values: np.ndarray | None = None
    """What the sampler used and the fit lacks, shaped (chain, draw)."""
    follows: list[str] = field(default_factory=list)
    """The variables that it moves with most."""
    missaved: list[str] = field(default_factory=list)
    """Prior terms that the sampler did not use. The values then stand in for them."""
    held_out: list[str] = field(default_factory=list)
    """Likelihood terms that the sampler did not use."""
    unchecked: str | None = None
    """Why the terms could not be checked, where the sampler may have used more."""


def find_remainder(fit: Fit, sums: dict[str, Sums], terms: dict[str, list[str]]) -> Remainder:
    """``terms`` names all that the fit holds of each component, with no total counted twice."""
    if "prior" not in sums or any(ROLE in term.attrs for term in sums["prior"].terms.variables.values()):
        return Remainder()
    # Stan's lprior is its author's own choice of terms, so only held-out data are looked for.
    chosen_by_author = "stan" in fit.sampler or any(map(is_stan_term, terms["prior"]))
    recorded = fit.log_posterior()
    if obstacle := _obstacle(fit, terms, recorded):
        may_have_more = not chosen_by_author and (
            "pymc" in fit.sampler or fit.statistic(*LP_NAMES) is not None
        )
        return Remainder(unchecked=obstacle if may_have_more else None)
    if recorded is None or (chosen_by_author and len(terms["likelihood"]) < 2):
        return Remainder()
    with suppress(InputError), np.errstate(all="ignore"):  # a term that is scaled will raise again
        saved = {c: {name: sums[c].of([name]).ravel() for name in names} for c, names in terms.items()}
        found = _compare(recorded, saved, fit.posterior, chosen_by_author)
        return Remainder(held_out=found.held_out) if chosen_by_author else found
    return Remainder(unchecked=None if chosen_by_author else "a term cannot be summed")


def _obstacle(fit: Fit, terms: dict[str, list[str]], recorded: np.ndarray | None) -> str | None:
    if "likelihood" not in terms:
        return "the fit has no log likelihood"
    # PyMC records the density before such a step moves its variables.
    discrete = any(
        fit.posterior.variables[n].dtype.kind != "f" for n in terms["prior"] if n in fit.posterior.data_vars
    )
    if discrete or fit.statistic("accepted") is not None:
        return "some variables are discrete, or have a Metropolis step"
    return "the fit has no usable lp" if recorded is None else None


def _compare(
    recorded: np.ndarray, saved: dict[str, dict[str, np.ndarray]], posterior: xr.Dataset, any_sampled: bool
) -> Remainder:
    floats = float_variables(posterior)
    sampled = [x for name, x in floats.items() if any_sampled or name in saved["prior"]]
    total = sum(values for terms in saved.values() for values in terms.values())

    # Some converters save the potential energy, which is the density's negative, as lp.
    slots = [slot for x in sampled for slot in usual_jacobians(x)]
    fits = [_Explained(sign * recorded.ravel() - total, slots) for sign in (1, -1)]
    best = min(fits, key=lambda fit: fit.rest.std())
    if best.is_whole:
        return Remainder()

    scalars = {str(x.name): pooled(x) for x in sampled[:_MOST_SCALARS] if not event_shape(x)}
    unsaved = [x for name, x in floats.items() if name not in saved["prior"] and event_shape(x)]
    if of_groups := [slot for vector in unsaved for slot in group_priors(vector, scalars)]:
        slots += of_groups
        best = min((_Explained(fit.target, slots) for fit in fits), key=lambda fit: fit.rest.std())

    spare = [Slot(name, -values[:, None]) for name, values in saved["likelihood"].items()]
    best, missaved = best.or_whole_with(spare), []
    if not best.is_whole:
        priors = {name: values for name, values in saved["prior"].items() if name in scalars}
        missaved = [name for name, term in priors.items() if best.cancels(name, term, scalars[name])]
        if missaved:
            best = _Explained(best.target + sum(priors[name] for name in missaved), slots)
        best = best.or_whole_with(chain(spare, bound_jacobians(sampled)))
    held_out = [slot.owner for slot in spare if best.weight_of(slot) > 0.5]
    if best.is_whole and not missaved:
        return Remainder(held_out=held_out)
    return Remainder(best.rest.reshape(recorded.shape), _follows(best.rest, sampled), missaved, held_out)


class _Explained:
    """A target, less the nearest sum of the slots' columns whose weights in each slot add up to at most 1."""

    def __init__(self, target: np.ndarray, slots: list[Slot]) -> None:
        self.target = target
        self.slots = [slot for slot in slots if np.isfinite(slot.columns).all()]
        self.weights = _weights(target, self.slots) if self.slots else []
        self.parts = [slot.columns @ weights for slot, weights in zip(self.slots, self.weights, strict=True)]
        rest = target - sum(self.parts)
        self.rest = rest - rest.mean()

    @property
    def is_whole(self) -> bool:
        return bool(self.rest.std() < _NEGLIGIBLE)

    def or_whole_with(self, more: Iterable[Slot]) -> "_Explained":
        """Some slots could explain a part of any term, so they count only if they leave nothing."""
        wider = self if self.is_whole else _Explained(self.target, [*self.slots, *more])
        return wider if wider.is_whole else self

    def weight_of(self, wanted: Slot) -> float:
        return sum(w.sum() for slot, w in zip(self.slots, self.weights, strict=True) if slot is wanted)

    def cancels(self, name: str, term: np.ndarray, x: np.ndarray) -> bool:
        """Whether the target bends against a scalar's saved prior just as much as that prior bends.

        Its slope would show nothing, since a real term that conflicts with the prior cancels that too.
        """
        others = [part for slot, part in zip(self.slots, self.parts, strict=True) if slot.owner != name]
        features = np.stack([np.ones(len(x)), x - x.mean(), *others], axis=1)
        both = np.stack([term, self.target], axis=1)
        if not np.isfinite(features).all():
            return False
        bend, target = (both - features @ np.linalg.lstsq(features, both)[0]).T
        weight = bend @ target / (bend @ bend)
        error = (target - weight * bend).std() / np.sqrt(bend @ bend)
        return bool(abs(weight + 1) < 0.5 and error < 0.15 and term.std() > _NEGLIGIBLE)


def _weights(target: np.ndarray, slots: list[Slot]) -> list[np.ndarray]:
    """By non-negative least squares. A heavy row for each slot makes its weights and a slack add up to 1."""
    from scipy.optimize import nnls  # it is slow to import, and most fits do not need it

    rows = slice(None, None, max(1, len(target) // _DRAWS_FITTED))
    columns, target = np.hstack([slot.columns[rows] for slot in slots]), target[rows]
    sizes = [slot.columns.shape[1] for slot in slots]
    heavy = 1e4 * np.eye(len(slots))
    fitted = np.hstack([columns - columns.mean(axis=0), np.zeros((len(target), len(slots)))])
    limits = np.hstack([np.repeat(heavy, sizes, axis=1), heavy])
    wanted = np.concatenate([target - target.mean(), np.diag(heavy)])
    weights = nnls(np.vstack([fitted, limits]), wanted, maxiter=100 * limits.shape[1])[0]
    return np.split(weights, np.cumsum(sizes))[:-1]


def _follows(values: np.ndarray, variables: list[xr.DataArray]) -> list[str]:
    """Those with an element whose value or squared deviation explains a tenth of the variance."""
    strengths = {}
    for variable in variables[:_MOST_SCALARS]:
        x = pooled(variable).reshape(len(values), -1)[:, :_MOST_SCALARS]
        shapes = np.hstack([x, (x - x.mean(axis=0)) ** 2]).T
        strengths[str(variable.name)] = max(correlation(shape, values) ** 2 for shape in shapes)
    return sorted((name for name in strengths if strengths[name] > 0.1), key=lambda name: -strengths[name])
