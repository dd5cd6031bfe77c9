"""Which priors are group-level: from their marks or, since most saved fits have none, from the draws.

A vector's prior is group-level when its spread is learned through a parameter that the data see only
through that vector. Every other prior is scaled.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr

from jaxdiag.io.fits.roles import CONDITIONAL, HIERARCHICAL, PRIOR, ROLE
from jaxdiag.io.fits.stan_terms import is_stan_term
from jaxdiag.io.runs.offsets import are_multipliers
from jaxdiag.report.fits.draws.by_name import arrays_in
from jaxdiag.report.fits.draws.slabs import float_variables
from jaxdiag.report.fits.terms import centred, non_centred
from jaxdiag.report.fits.terms.saved_priors import Draws, SavedPrior
from jaxdiag.report.fits.terms.scales import LOG, Scale, scales_from

_IMPUTED = "_unobserved"  # PyMC's and NumPyro's name for missing data, whose term is the data's own density


@dataclass(frozen=True)
class PriorKinds:
    """Names of the terms that need a remark. Every other term is a plain top-level prior."""

    hierarchical: list[str] = field(default_factory=list)
    """These are group-level."""
    marked: list[str] = field(default_factory=list)
    """Those of them that say so."""
    unsettled: list[str] = field(default_factory=list)
    """These may be either."""
    conditional: list[str] = field(default_factory=list)
    """These are scaled, though they depend on another parameter."""
    untested: list[str] = field(default_factory=list)
    """These have no posterior variable of the same name and a matching shape."""


def classify(terms: xr.Dataset, posterior: xr.Dataset) -> PriorKinds:
    kinds, model = PriorKinds(), _Model(terms, posterior)
    unmarked = _sort_marked(model, kinds)
    is_alone = {prior: centred.depends_on_itself_alone(prior.examples) for prior in unmarked}
    independent = [prior for prior in unmarked if is_alone[prior]]
    dependent = [prior for prior in unmarked if not is_alone[prior]]
    model.dependent = {*kinds.conditional, *kinds.hierarchical, *(prior.name for prior in dependent)}

    with np.errstate(all="ignore"):  # what is not finite is passed over where it is used
        if len(dependent) == len(model.terms):
            # Every model has a top-level prior, so it was not saved, or the draws are out of step.
            kinds.hierarchical.extend(model.terms)
        elif dependent:
            _sort_dependent(dependent, model, kinds)
        if independent:
            _sort_dropped_offsets(model, kinds)
        if vectors := [prior for prior in independent if _may_be_offsets(prior, unmarked)]:
            found = non_centred.kinds_of(vectors, model.scales, model.derived, bool(kinds.untested))
            kinds.hierarchical.extend(name for name in found if found[name] == non_centred.OFFSETS)
            kinds.unsettled.extend(name for name in found if found[name] == non_centred.UNSETTLED)
    places = {name: place for place, name in enumerate(model.terms)}
    for names in vars(kinds).values():
        names.sort(key=places.__getitem__)
    return kinds


class _Model:
    """What a fit shows of its model, read as it is needed."""

    def __init__(self, terms: xr.Dataset, posterior: xr.Dataset) -> None:
        self.terms = arrays_in(terms)
        self.posterior, self._variables = posterior, arrays_in(posterior)
        self.dependent: set[str] = set()
        self._priors: dict[str, SavedPrior] = {}

    def prior(self, name: str) -> SavedPrior | None:
        if name not in self._variables:
            return None
        if name not in self._priors:
            self._priors[name] = SavedPrior(self.terms[name], self._variables[name])
        return self._priors[name] if self._priors[name].examples else None

    @cached_property
    def derived(self) -> list[Draws]:
        """The variables with no term."""
        return [Draws(x) for name, x in float_variables(self.posterior).items() if name not in self.terms]

    @cached_property
    def scales(self) -> list[Scale]:
        priors = [prior for name in self.terms if (prior := self.prior(name))]
        longest = max(prior.variable.size for prior in priors)
        scales = []
        for prior in priors:
            # The longest variable can only be the scale of another as long, and then only if it is positive.
            if prior.variable.size == 1 or prior.variable.size < longest or prior.variable.few.min() > 0:
                scales += scales_from(prior.variable, None if prior.name in self.dependent else prior)
            if prior.name not in self.dependent:
                scales += [scale for part in prior.parts() for scale in scales_from(part.variable, part)]
        return scales + [scale for x in self.derived if x.size == 1 for scale in scales_from(x, None)]


def _sort_marked(model: _Model, kinds: PriorKinds) -> list[SavedPrior]:
    """Returns the terms that are left for the draws to tell."""
    unmarked = []
    for name, term in model.terms.items():
        role = term.attrs.get(ROLE)
        if CONDITIONAL in term.attrs:
            kinds.conditional.append(name)
        elif role == HIERARCHICAL or (role is None and name.endswith(_IMPUTED)):
            kinds.hierarchical.append(name)
            kinds.marked.append(name)
        elif role == PRIOR:
            continue
        elif (prior := model.prior(name)) is None:
            kinds.untested.append(name)
        else:
            unmarked.append(prior)
    return unmarked


def _sort_dropped_offsets(model: _Model, kinds: PriorKinds) -> None:
    """Offsets are often dropped from a posterior to save space, and then their term cannot be tested."""
    for name in list(kinds.untested):
        if not is_stan_term(name) and _is_standard_normal(model.terms[name]):
            kinds.untested.remove(name)
            kinds.unsettled.append(name)


def _may_be_offsets(prior: SavedPrior, priors: list[SavedPrior]) -> bool:
    """A prior that is flat in every direction has no spread to learn."""
    x, density = prior.examples[0]
    if prior.variable.size == 1 or x.dtype.kind != "f" or (density == density[0]).all():
        return False
    if not prior.elementwise and _has_a_fixed_size(x):
        return False
    has_partner = sum(other.variable.size == prior.variable.size for other in priors) > 1
    return not are_multipliers(prior.variable.few, has_partner=has_partner)


def _has_a_fixed_size(x: np.ndarray) -> bool:
    """As a simplex, a unit vector, and a correlation matrix or its factor have."""
    sizes = np.column_stack([abs(x).sum(axis=1), (x**2).sum(axis=1), abs(x[:, 0])])
    return bool((sizes.std(axis=0) < 1e-5 * sizes.mean(axis=0)).any())


def _is_standard_normal(term: xr.DataArray) -> bool:
    """Whether a vector's densities rise to that of a standard normal's mode, and no further."""
    densities = Draws(term)
    return densities.size > 1 and bool(abs(densities.few.max() + np.log(2 * np.pi) / 2) < 1e-3)


def _sort_dependent(priors: list[SavedPrior], model: _Model, kinds: PriorKinds) -> None:
    scalars = [scale for scale in model.scales if scale.draws.size == 1]
    others = {prior.name: [s for s in scalars if s.draws.name != prior.name] for prior in priors}
    parents = {p.name: found for p in priors if (found := centred.find_parent(p, others[p.name]))}
    for scale in scalars:
        # In tau ~ HalfCauchy(sigma), tau's prior is now known, and tau may be the scale of a vector.
        if scale.link == LOG and (parent := parents.get(scale.draws.name)):
            scale.prior, scale.parent = model.prior(scale.draws.name), parent.power * parent.scale.position

    seen = centred.seen_by_the_data({prior: parents[prior.name] for prior in priors if prior.name in parents})
    for prior in priors:
        name, is_vector = prior.name, prior.variable.size > 1
        if name in parents and parents[name].follows:
            kind = kinds.hierarchical
        elif prior in seen:
            # A prior that the fit lacks could be what holds the scale.
            kind = kinds.conditional if parents[name].scale.prior else kinds.unsettled
        elif name in parents:
            # One value is no population of effects, unless others share its scale.
            shared = sum(parent.scale is parents[name].scale for parent in parents.values()) > 1
            kind = kinds.hierarchical if is_vector or shared else kinds.conditional
        elif centred.has_a_fixed_spread(prior, others[name]):
            kind = kinds.conditional
        elif not is_vector:
            kind = kinds.unsettled
        elif prior.elementwise or centred.moves_with_a_scale(prior, _others(model.scales, name)):
            kind = kinds.hierarchical
        else:
            kind = kinds.unsettled
        kind.append(name)


def _others(scales: list[Scale], name: str) -> list[Scale]:
    """A derived scale may be computed from the vector itself."""
    return [scale for scale in scales if scale.draws.name != name and scale.prior]
