"""What each site of a NumPyro model is: a top-level prior, a group-level one, or the likelihood."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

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
    stored_name,
)
from jaxdiag.io.runs.base import Term
from jaxdiag.io.runs.numpyro.layout import Layout
from jaxdiag.io.runs.numpyro.parents import Parents, parents_of
from jaxdiag.io.runs.numpyro.traces import Model, log_density, trace_at, values_in, written_trace
from jaxdiag.io.runs.offsets import DRAWS_TESTED, find_offsets
from jaxdiag.io.runs.over_draws import over_draws


def assign_terms(model: Model, layout: Layout, draws: Any, given: Mapping[str, str]) -> dict[str, Term]:
    """Each term by the name of the site that it is taken from."""
    sites = layout.written + layout.observed
    # A site that is given a role may have no density as it is written.
    read = [name for name in sites if name not in given or name not in layout.opaque]
    parents = parents_of(model, layout, read)
    roles = {**given, **_observed_roles(layout, parents, given)}
    data = [name for name in read if roles.get(name) == LIKELIHOOD]
    undecided = [name for name in layout.written if name not in roles]

    vectors = [name for name in undecided if name in layout.stretchable and not parents.density[name]]
    children = [name for name in read if name in layout.written and parents.density[name] & set(vectors)]
    try:
        offsets, untested = _offsets(model, layout, draws, vectors, {*data, *children}), []
    except (NotImplementedError, TypeError, ValueError):  # the model has no gradient, so the draws must tell
        offsets, untested = {}, vectors
    seen = set().union(*(parents.density[name] for name in data)).difference(*offsets.values())
    for name in undecided:
        group_level = (
            name in offsets or name in layout.imputed or _is_group_level(name, layout, parents, data, seen)
        )
        roles[name] = HIERARCHICAL if group_level else PRIOR

    conditional = {name for name in undecided if roles[name] == PRIOR and parents.density[name]}
    terms = dict(_term(n, roles[n], layout, n in conditional) for n in sites if roles[n] != IGNORED)
    return terms | {name: Term(GROUP_OF[PRIOR], {}) for name in untested}


def _observed_roles(layout: Layout, parents: Parents, given: Mapping[str, str]) -> dict[str, str]:
    undecided = [name for name in layout.observed if name not in given]
    unclear = [name for name in undecided if name in layout.factors or parents.value[name]]
    plain = [parents.density[name] for name in undecided if name not in unclear]
    unclear = [name for name in unclear if not _holds_more_rows(name, layout, parents, plain)]
    unclear = [name for name in unclear if not _holds_imputed_data(name, layout, parents)]
    # A lone site must be the likelihood, if the model has no other way to see data.
    if unclear and (len(undecided) > 1 or LIKELIHOOD in given.values()):
        raise _unclear_error(unclear, given)
    return dict.fromkeys(undecided, LIKELIHOOD)


def _holds_more_rows(name: str, layout: Layout, parents: Parents, of_data: list[set[str]]) -> bool:
    """Whether a factor is pointwise, and has the data's own parents, as that of censored rows does."""
    own = parents.density[name]
    parameter_sizes = {1, *(layout.shapes[parent].size for parent in own)}
    return (
        name in layout.factors
        and len(own) > 1
        and own in of_data
        and layout.observed_sizes[name] not in parameter_sizes
    )


def _holds_imputed_data(name: str, layout: Layout, parents: Parents) -> bool:
    """Whether a site observes more values than the sites in them, which have no density of their own."""
    inside = parents.value[name]
    size = sum(layout.shapes[site].size for site in inside)
    return bool(inside) and inside <= set(layout.masked) and layout.observed_sizes[name] > size


def _is_group_level(name: str, layout: Layout, parents: Parents, data: list[str], seen: set[str]) -> bool:
    """Of a centred site. ``seen`` are the sites that the data depend on directly."""
    if not (own := parents.density[name]):
        return False
    if not any(name in found for found in (*parents.density.values(), *parents.value.values())):
        return True  # nothing depends on it, so it is a prediction
    alike = [other for other, theirs in parents.density.items() if other != name and theirs == own]
    if set(alike) & set(data) and (len(own) > 1 or name in layout.discrete):
        return True  # it is distributed as some data are, so it is a missing value
    # The data cannot see all of several parents, as when a total sd and a share make two sds.
    learned = bool(parents.spread[name] - seen) or len(parents.spread[name]) > 1
    # One value is no population of effects, unless others share its parents.
    return learned and (layout.shapes[name].size > 1 or bool(alike))


def _offsets(
    model: Model, layout: Layout, draws: Any, vectors: list[str], terms: set[str]
) -> dict[str, set[str]]:
    continuous = [name for name in layout.written if name not in layout.discrete]
    if not (vectors and terms and len(continuous) > 1):
        return {}

    def values_and_gradients(draw: Any) -> tuple[Any, Any]:
        values = values_in(trace_at(model, draw))

        def density(free: dict[str, Any]) -> Any:
            sites = written_trace(model, values | free)
            return sum(log_density(sites[name]).sum() for name in sorted(terms))

        free = {name: values[name] for name in continuous}
        return free, jax.grad(density)(free)

    def spaced(leaf: np.ndarray) -> np.ndarray:
        pooled = leaf.reshape(-1, *leaf.shape[2:])
        return pooled[None, :: max(1, len(pooled) // DRAWS_TESTED)]

    found = over_draws(values_and_gradients, jax.tree.map(spaced, draws))
    return find_offsets(vectors, *jax.tree.map(lambda leaf: leaf.reshape(leaf.shape[1], -1), found))


def _term(name: str, role: str, layout: Layout, conditional: bool) -> tuple[str, Term]:
    """A hierarchical prior stays as it was sampled. Any other is the density that was written."""
    source = layout.stand_ins.get(name, name) if role == HIERARCHICAL else name
    variable = layout.imputed.get(name, name)
    marks = {ROLE: role} | ({VARIABLE: stored_name(variable)} if variable != source else {})
    return source, Term(GROUP_OF[role], marks | ({CONDITIONAL: "yes"} if conditional else {}))


def _unclear_error(names: list[str], given: Mapping[str, str]) -> InputError:
    roles = [f"{name!r}: {role!r}" for name, role in given.items()] + [f"{name!r}: ROLE" for name in names]
    return InputError(
        f"The model does not say whether these are prior or likelihood: {listing(names)}. A factor, or a "
        "site that observes a parameter, can be either. In place of mcmc, give\n"
        f"  jd.io.NumpyroRun(mcmc, roles={{{', '.join(roles)}}})\n"
        "where ROLE is 'likelihood' if the site holds data, even with some imputed, and otherwise 'prior'."
    )
