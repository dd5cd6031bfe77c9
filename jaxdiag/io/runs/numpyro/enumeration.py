"""A NumPyro model with its enumerated sites summed out, which then reads like any other model."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpyro
from jaxtyping import Array
from numpyro import handlers
from numpyro.primitives import Messenger

from jaxdiag.io.fits.roles import HIERARCHICAL, IGNORED, LIKELIHOOD, PRIOR
from jaxdiag.io.runs.numpyro.layout import Layout
from jaxdiag.io.runs.numpyro.parents import parents_of
from jaxdiag.io.runs.numpyro.traces import Model, Site, Trace, is_latent


@dataclass(frozen=True)
class Enumeration:
    """The sites that a sum over discrete values takes in."""

    discrete: list[str]
    latent: list[str]
    """The continuous sites whose density depends on them, as under a spike and slab."""
    observed: list[str]
    derived: list[str]
    prior_role: str
    sampled: list[str]
    """Every site that has draws, as sampled or as written."""

    @property
    def roles(self) -> dict[str, str]:
        roles = dict.fromkeys(self.latent, IGNORED)
        if self.latent:
            roles[self._prior_name] = self.prior_role
        return roles | ({self._likelihood_name: LIKELIHOOD} if self.observed else {})

    @property
    def _prior_name(self) -> str:
        return "+".join([*self.latent, *self.discrete])

    @property
    def _likelihood_name(self) -> str:
        return "+".join(self.observed)

    def summed_out(self, model: Model) -> Model:
        """The discrete sites are gone, and a factor or two stand for every density that depended on them."""
        if not self.discrete:
            return model

        def marginal() -> None:
            hidden = handlers.block(hide=[*self.discrete, *self.observed, *self.derived])
            with _Masked(lambda name: name in self.latent), hidden, handlers.trace() as sites:
                _observing_placeholders(model, self.discrete)()
            prior = self._log_marginal(model, sites, self.latent) if self.latent else 0.0
            if self.latent:
                numpyro.factor(self._prior_name, prior)
            if self.observed:
                joint = self._log_marginal(model, sites, self.latent + self.observed)
                numpyro.factor(self._likelihood_name, joint - prior)

        return marginal

    def _log_marginal(self, model: Model, sites: Trace, names: list[str]) -> Array:
        """The joint density of some sites at the values in a trace, summed as the sampler summed it."""
        from numpyro.contrib import funsor  # only a model that was enumerated needs funsor, and it has it

        plates = [plate.dim for site in sites.values() for plate in site.get("cond_indep_stack", ())]
        enumerated = funsor.enum(funsor.config_enumerate(model), min(plates, default=0) - 1)
        kept = _Masked(lambda name: name not in (*self.discrete, *names), enumerated)
        values = {name: sites[name]["value"] for name in self.sampled if name in sites}
        with handlers.block():
            return funsor.log_density(kept, (), {}, values)[0]


def with_placeholders(model: Model, drawn: Collection[str]) -> Model:
    """A discrete site with no draws was enumerated, and gets some value so that the model can run."""

    def placeholder(site: Site) -> Any:
        enumerated = is_latent(site) and site["name"] not in drawn and site["fn"].has_enumerate_support
        return _placeholder(site) if enumerated else None

    return handlers.substitute(model, substitute_fn=placeholder)


def enumeration_of(model: Model, layout: Layout, drawn: Collection[str]) -> Enumeration:
    """``layout`` is that of the model with placeholders."""
    if not (discrete := [name for name in layout.discrete if name not in drawn]):
        return Enumeration([], [], [], [], PRIOR, [])
    derived = [name for name in layout.shapes if name not in (*layout.latent, *layout.written)]
    parents = parents_of(model, layout, [*layout.written, *layout.observed, *derived])

    def touched(names: list[str], found: dict[str, set[str]]) -> list[str]:
        return [name for name in names if name not in discrete and found[name] & set(discrete)]

    latent = touched(layout.written, parents.density)
    learned = any(parents.density[name] - {*discrete, *latent} for name in [*discrete, *latent])
    observed = touched(layout.observed, parents.density)
    role = HIERARCHICAL if learned else PRIOR
    sampled = [name for name in (*layout.latent, *layout.written) if name not in discrete]
    return Enumeration(discrete, latent, observed, touched(derived, parents.value), role, sampled)


def _placeholder(site: Site) -> Array:
    shape = site["kwargs"]["sample_shape"] + site["fn"].shape()
    return site["fn"].support.feasible_like(jnp.zeros(shape)).astype(int)


def _observing_placeholders(model: Model, names: list[str]) -> Model:
    return handlers.condition(
        model, condition_fn=lambda site: _placeholder(site) if site["name"] in names else None
    )


class _Masked(Messenger):
    """Give no density to some sites."""

    def __init__(self, is_masked: Callable[[str], bool], model: Model | None = None) -> None:
        super().__init__(model)
        self.is_masked = is_masked

    def process_message(self, msg: Site) -> None:
        # The first step of an enumerated scan has a prefix.
        if msg["type"] == "sample" and self.is_masked(re.sub("^(_PREV_)+", "", msg["name"])):
            msg["fn"] = msg["fn"].mask(False)
