"""The sites of a NumPyro model, with their shapes and dimensions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from numpyro.distributions import ImproperUniform, MaskedDistribution, Unit, constraints

from jaxdiag.io.fits.roles import stored_name
from jaxdiag.io.runs.numpyro.traces import (
    Model,
    Site,
    Trace,
    is_latent,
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
    stretchable: list[str]
    """Those of them that are continuous vectors, and stay in their support when multiplied."""
    opaque: list[str]
    """Those of them that were reparameterised, and so need have no density."""
    observed: list[str]
    observed_sizes: dict[str, int]
    """How many densities each has."""
    factors: list[str]
    masked: list[str]
    """The latent sites with a mask on their density, or an improper one."""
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
        opaque=[name for name in own if name not in latent],
        stretchable=[n for n in own if jnp.size(written[n]["value"]) > 1 and _can_stretch(written[n]["fn"])],
        observed=observed,
        observed_sizes={name: math.prod(_term_shape(written[name])) for name in observed},
        factors=[name for name in observed if isinstance(_innermost(written[name]["fn"]), Unit)],
        masked=[name for name in own if _is_masked(written[name]["fn"])],
        imputed=imputed,
        stand_ins={name: name + suffix for name in own for suffix in _STAND_INS if name + suffix in added},
        padding=[*imputed, *(f"{name}_unwrapped" for name in own if f"{name}_unwrapped" in added)],
        value_dims={name: _plate_dims(site, jnp.shape(site["value"]), True) for name, site in sites.items()},
        term_dims={
            n: _plate_dims(s, _term_shape(s), False) for n, s in sites.items() if s["type"] == "sample"
        },
    )


def _base_support(distribution: Any) -> Any:
    support = distribution.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def _can_stretch(distribution: Any) -> bool:
    fixed = (constraints.simplex, constraints.corr_cholesky, constraints.corr_matrix, constraints.sphere)
    support = _base_support(distribution)
    return not (support.is_discrete or isinstance(support, (constraints.interval, *map(type, fixed))))


def _is_masked(distribution: Any) -> bool:
    if isinstance(distribution, MaskedDistribution | ImproperUniform):
        return True
    return hasattr(distribution, "base_dist") and _is_masked(distribution.base_dist)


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
