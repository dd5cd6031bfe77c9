"""What each site of a NumPyro model is: a top-level prior, a hierarchical one, or the likelihood."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr
from numpyro.distributions import Unit

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing
from jaxdiag.io.fits.roles import (
    CONDITIONAL,
    GROUP_OF,
    HIERARCHICAL,
    IGNORED,
    LIKELIHOOD,
    PRIOR,
    ROLE,
    VARIABLE,
    checked_roles,
    stored_name,
)
from jaxdiag.io.runs.base import Term
from jaxdiag.io.runs.numpyro.traces import (
    Model,
    Site,
    Trace,
    is_latent,
    log_density,
    trace_at,
    values_in,
    written_trace,
)

_STAND_INS = ("_decentered", "_base", "_normal")  # from LocScale, Transform and ProjectedNormal reparams
Dims = list[str | None]


@dataclass(frozen=True)
class Layout:
    """What one run of the model shows, with no arithmetic."""

    shapes: dict[str, Any]
    """Of the latent and deterministic sites as sampled, in order."""
    discrete: list[str]
    latent: list[str]
    """As sampled."""
    written: list[str]
    """The latent sites as written."""
    observed: list[str]
    factors: list[str]
    imputed: dict[str, str]
    """From each site that ``obs_mask`` adds to the variable that holds the data and their imputations."""
    stand_ins: dict[str, str]
    """From a reparameterised site to the one that was sampled in its place."""
    padding: list[str]
    """Sites that the sampler moves freely in, in whole or in part, so that they never converge."""
    value_dims: dict[str, Dims] = field(default_factory=dict)
    term_dims: dict[str, Dims] = field(default_factory=dict)


def layout_of(model: Model, draw: Mapping[str, Any]) -> Layout:
    found = []

    def look(draw: Mapping[str, Any]) -> None:
        sampled = trace_at(model, draw)
        found.append(_layout(sampled, written_trace(model, values_in(sampled))))

    jax.eval_shape(look, draw)
    return found[0]


def _layout(sampled: Trace, written: Trace) -> Layout:
    latent, own = ([name for name, site in trace.items() if is_latent(site)] for trace in (sampled, written))
    observed = [name for name, site in written.items() if site["type"] == "sample" and site["is_observed"]]
    added = set(latent) - set(own)
    imputed = {
        f"{name}_unobserved": name
        for name in values_in(written)
        if f"{name}_unobserved" in own and f"{name}_observed" in observed and name not in own
    }
    sites = {
        name: site
        for name, site in (sampled | written).items()
        if site["type"] in ("sample", "deterministic")
    }
    return Layout(
        shapes={
            n: jax.ShapeDtypeStruct(jnp.shape(v), jnp.result_type(v)) for n, v in values_in(sampled).items()
        },
        discrete=[name for name in latent if sampled[name]["fn"].support.is_discrete],
        latent=latent,
        written=own,
        observed=observed,
        factors=[name for name in observed if isinstance(_innermost(written[name]["fn"]), Unit)],
        imputed=imputed,
        stand_ins={name: name + suffix for name in own for suffix in _STAND_INS if name + suffix in added},
        padding=[*imputed, *(f"{name}_unwrapped" for name in own if f"{name}_unwrapped" in added)],
        value_dims={name: _plate_dims(site, jnp.shape(site["value"]), True) for name, site in sites.items()},
        term_dims={
            n: _plate_dims(s, _term_shape(s), False) for n, s in sites.items() if s["type"] == "sample"
        },
    )


def _innermost(distribution: Any) -> Any:
    return _innermost(distribution.base_dist) if hasattr(distribution, "base_dist") else distribution


def _term_shape(site: Site) -> tuple[int, ...]:
    shape = jnp.shape(site["value"])
    return jnp.broadcast_shapes(site["fn"].batch_shape, shape[: max(0, len(shape) - site["fn"].event_dim)])


def _plate_dims(site: Site, shape: tuple[int, ...], with_event: bool) -> Dims:
    dims: Dims = [None] * len(shape)
    plates = site["cond_indep_stack"]
    if site["type"] == "deterministic" and len(plates) != len(shape):
        return dims  # nothing says which of its axes are the plates'
    event = site["fn"].event_dim if with_event and site["type"] == "sample" else 0
    for plate in plates:
        if -(axis := plate.dim - event) <= len(shape) and shape[axis] == plate.size:
            dims[axis] = stored_name(plate.name)
    return dims


def assign_terms(model: Model, layout: Layout, given: Mapping[str, str] | None) -> dict[str, Term]:
    """Each term by the name of the site that it is taken from."""
    sites = layout.written + layout.observed
    roles = checked_roles(given, sites)
    in_density, in_value = _parents(model, layout, [name for name in sites if name not in roles])
    for name in layout.written:
        roles.setdefault(name, HIERARCHICAL if name in layout.imputed or in_density.get(name) else PRIOR)
    unclear = [n for n in layout.observed if n not in roles and (n in layout.factors or in_value[n])]
    roles |= {name: LIKELIHOOD for name in layout.observed if name not in roles and name not in unclear}
    if len(unclear) == 1 and LIKELIHOOD not in roles.values():
        roles[unclear.pop()] = LIKELIHOOD  # the model has no other way to see data
    if unclear:
        raise _unclear_error(unclear, given)
    seen = set().union(*(in_density.get(name, ()) for name in sites if roles[name] == LIKELIHOOD))
    # In b ~ Normal(0, sigma / 5), sigma is the data's own, so this is a prior like any other.
    conditional = {
        n for n in layout.written if n not in layout.imputed and set() < in_density.get(n, set()) <= seen
    }
    return dict(_term(n, roles[n], layout, n in conditional) for n in sites if roles[n] != IGNORED)


def _term(name: str, role: str, layout: Layout, conditional: bool) -> tuple[str, Term]:
    """A hierarchical prior stays as it was sampled. Any other is the density that was written."""
    source = layout.stand_ins.get(name, name) if role == HIERARCHICAL else name
    variable = layout.imputed.get(name, name)
    marks = {ROLE: role} | ({VARIABLE: stored_name(variable)} if variable != source else {})
    return source, Term(GROUP_OF[role], marks | ({CONDITIONAL: "yes"} if conditional else {}))


def _parents(
    model: Model, layout: Layout, sites: list[str]
) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The other latent sites that enter each site's density, and each site's value.

    They are the inputs that are left when JAX drops all else, which it does inside a scan too.
    """

    def outputs(*values: Any) -> list[Any]:
        trace = written_trace(model, dict(zip(layout.written, values, strict=True)))
        return [log_density(trace[name]) for name in sites] + [
            jnp.asarray(trace[name]["value"]) for name in sites
        ]

    program = jax.make_jaxpr(outputs)(*(layout.shapes[name] for name in layout.written)).jaxpr
    found = [
        set(itertools.compress(layout.written, dce_jaxpr(program, wanted)[1])) - {name}
        for name, wanted in zip(sites * 2, np.eye(2 * len(sites), dtype=bool).tolist(), strict=True)
    ]
    return dict(zip(sites, found, strict=False)), dict(zip(sites, found[len(sites) :], strict=True))


def _unclear_error(names: list[str], given: Mapping[str, str] | None) -> InputError:
    roles = [f"{name!r}: {role!r}" for name, role in (given or {}).items()] + [
        f"{name!r}: ROLE" for name in names
    ]
    return InputError(
        f"The model does not say whether these are prior or likelihood: {listing(names)}. A factor, or a "
        "site that observes a parameter, can be either. In place of mcmc, give\n"
        f"  jd.io.NumpyroRun(mcmc, roles={{{', '.join(roles)}}})\n"
        "where ROLE is 'likelihood' if the site holds data, even with some imputed, and otherwise 'prior'."
    )
