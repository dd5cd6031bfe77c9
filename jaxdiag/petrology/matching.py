"""Pair observed phases with predicted ones: by name, and on a solvus by composition."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxdiag._core.division import reciprocal
from jaxdiag._core.errors import InputError
from jaxdiag._core.fusion import inlined
from jaxdiag._core.ordering import take
from jaxdiag._core.settings import kernel_settings
from jaxdiag.misfit import Observed, Predicted
from jaxdiag.misfit.forms import form_named
from jaxdiag.misfit.observations import fractions
from jaxdiag.misfit.terms import compare_compositions
from jaxdiag.petrology.interpolation import Assemblage
from jaxdiag.petrology.oxides import TRACE


@jax.tree_util.register_static
@dataclass(frozen=True)
class Names:
    """The observed phases and the model's slots, in their orders, and the rules for pairing them."""

    observed: Sequence[str]
    predicted: Sequence[str]
    saturated: Sequence[str] = ()
    """Phases that are never extraneous."""
    form: str = "Chi"
    extraneous: str = "volume"
    allowance: float = 0.0
    """How much of each unlisted phase is excused. Above 0, so are traces of oxides that are left blank."""

    def __post_init__(self) -> None:
        for name in ("observed", "predicted", "saturated"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "form", form_named(self.form))
        if self.extraneous not in ("volume", "mass"):
            raise InputError(f"extraneous must be 'volume' or 'mass', but it is {self.extraneous!r}.")


@kernel_settings()
@inlined()
def match(names: Names, observed: Observed, assemblage: Assemblage) -> Predicted:
    """One assemblage's prediction for each observed phase. A phase is predicted if its mode is above 0."""
    pairs = pairs_of(names, observed, assemblage)
    extraneous = _charged(_unlisted(names, pairs, assemblage), assemblage.presence, names.allowance)
    mode = jnp.where(pairs, assemblage.volume, 0.0).sum(axis=1)
    kept = len(assemblage.composition)
    composition = jnp.where(pairs[:, :kept, None], assemblage.composition, 0.0).sum(axis=1)
    if names.allowance:
        mode = mode * reciprocal(_not_excused(names, pairs, assemblage.volume))
        composition = _without_blank_traces(composition, observed) if observed.normalise else composition
    undefined = jnp.isnan(assemblage.volume).any()
    return Predicted(composition, mode, pairs.any(axis=1), jnp.where(undefined, jnp.nan, extraneous))


def unlisted(names: Names, observed: Observed, assemblage: Assemblage) -> Float[Array, " slot"]:
    """The fractions of the phases that are neither observed nor saturated."""
    return _unlisted(names, pairs_of(names, observed, assemblage), assemblage)


def _unlisted(names: Names, pairs: Array, assemblage: Assemblage) -> Array:
    fraction = assemblage.volume if names.extraneous == "volume" else assemblage.mass
    if fraction is None:
        raise InputError("This model has no mass fractions, so extraneous phases must be taken by volume.")
    return jnp.where(pairs.any(axis=0) | np.isin(names.predicted, names.saturated), 0.0, fraction)


def _charged(fraction: Array, presence: Array | None, allowance: float) -> Array:
    """What the extraneous term squares.

    A phase that only some corners of a cell have is charged as it is there, times their weight. Otherwise,
    half of quartz and half of coesite would cost less than all of either, and make a minimum of their own.
    """
    weight = jnp.ones_like(fraction) if presence is None else jnp.where(presence > 0, presence, 1.0)
    excess = fraction * reciprocal(weight) - allowance
    return jnp.where(excess < 0, 0.0, excess) * jnp.sqrt(weight)


def _not_excused(names: Names, pairs: Array, volume: Array) -> Array:
    """The volume that observed modes are shares of, since they leave out accessory phases and fluids."""
    allowance = np.where(np.isin(names.predicted, names.saturated), 1.0, names.allowance).astype(volume.dtype)
    excused = jnp.where(pairs.any(axis=0), 0.0, jnp.minimum(volume, allowance)).sum()
    return jnp.where(excused < 1, 1 - excused, 1.0)


def _without_blank_traces(composition: Array, observed: Observed) -> Array:
    """People leave out minor oxides as they do minor phases, and Chi would run to where there is least."""
    total = jnp.where(observed.measured, composition, 0.0).sum(axis=-1, keepdims=True)
    is_blank = observed.measured & (observed.composition == 0)
    return jnp.where(is_blank, jnp.maximum(composition - TRACE * total, 0.0), composition)


def _where(names: Sequence[str], name: str) -> list[int]:
    return [at for at, each in enumerate(names) if each == name]


def pairs_of(names: Names, observed: Observed, assemblage: Assemblage) -> Bool[Array, "observed slot"]:
    assemblage = jax.lax.stop_gradient(jax.tree.map(jnp.asarray, assemblage))
    present = assemblage.volume > 0
    pairs = jnp.asarray(np.equal.outer(np.array(names.observed), np.array(names.predicted))) & present
    for rows, slots in _solvi(names):
        cost = _costs(names.form, observed, assemblage, rows, slots)
        chosen = jax.vmap(_paired_limbs)(cost, present[slots])
        # A gather from fixed places compiles faster than a scatter to them.
        places = np.full(pairs.shape, -1, np.int32)
        places[rows[:, :, None], slots[:, None]] = np.arange(chosen.size).reshape(chosen.shape)
        pairs = jnp.where(places < 0, pairs, take(chosen.ravel(), np.maximum(places, 0)))
    return pairs


def _solvi(names: Names) -> list[list[np.ndarray]]:
    """The rows and slots of each name that needs pairing. Those of one shape are stacked, to compile once."""
    by_shape = defaultdict(list)
    for name in dict.fromkeys(names.observed):
        rows, slots = _where(names.observed, name), _where(names.predicted, name)
        if len(rows) * len(slots) > 1:
            by_shape[len(rows), len(slots)].append(rows + slots)
    return [np.hsplit(np.array(places), [rows]) for (rows, _), places in by_shape.items()]


def _costs(
    form: str, observed: Observed, assemblage: Assemblage, rows: np.ndarray, slots: np.ndarray
) -> Float[Array, "name row slot"]:
    """The composition term of each pairing. A phase with no analysis goes by mode, or takes the largest."""
    rows, slots = rows[:, :, None], slots[:, None]
    own = jax.tree.map(lambda leaf: leaf[rows], observed)
    terms = compare_compositions(own, assemblage.composition[slots], own.present, form).terms.sum(axis=-1)
    mode = 1.0 if observed.mode is None else fractions(observed.mode, observed.present)[rows]
    return jnp.where(own.measured.any(axis=-1), terms, 1e20 * abs(assemblage.volume[slots] - mode))


def _paired_limbs(cost: Float[Array, "row slot"], present: Bool[Array, " slot"]) -> Bool[Array, "row slot"]:
    """Whichever side has fewer chooses, in its own order."""
    every_row = jnp.ones(len(cost), bool)
    by_rows = _in_turn(cost, every_row, present)
    if len(cost) == 1:
        return by_rows
    return jnp.where(present.sum() >= len(cost), by_rows, _in_turn(cost.T, present, every_row).T)


def _in_turn(
    cost: Float[Array, "chooser option"], choosing: Array, free: Array
) -> Bool[Array, "chooser option"]:
    rows = []
    for costs, chooses in zip(cost, choosing, strict=True):
        best = jnp.where(free, jnp.nan_to_num(costs), jnp.inf).argmin()
        rows.append((jnp.arange(len(free), dtype=best.dtype) == best) & free & chooses)
        free &= ~rows[-1]
    return jnp.stack(rows)
