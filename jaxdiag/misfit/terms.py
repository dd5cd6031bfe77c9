"""The four terms of the misfit."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdiag._core.compiled import jit
from jaxdiag._core.fusion import inlined
from jaxdiag._core.settings import kernel_settings
from jaxdiag._core.status import UNDEFINED, Status, any_member, flag, nan_where
from jaxdiag.misfit.forms import discrepancy, form_named, is_usable
from jaxdiag.misfit.observations import Observed, as_predicted, fractions

TERMS = ("missed", "extraneous", "composition", "mode")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scoring:
    """The forms and weights, with MC_fit's defaults."""

    composition_form: str = field(default="Chi", metadata={"static": True})
    mode_form: str = field(default="Chi", metadata={"static": True})
    w_missing: Any = 1000.0
    w_extra: Any = 10000.0
    w_composition: Any = 1.0
    w_mode: Any = 1.0

    def __post_init__(self) -> None:
        for name in ("composition_form", "mode_form"):
            object.__setattr__(self, name, form_named(getattr(self, name)))

    @classmethod
    def of(cls, form: str, **weights: Any) -> "Scoring":
        """One form for compositions and modes."""
        return cls(form, form, **weights)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Misfit:
    """The weighted terms, for each assemblage or experiment."""

    missed: Float[Array, "..."]
    extraneous: Float[Array, "..."]
    composition: Float[Array, "..."]
    mode: Float[Array, "..."]
    status: Int[Array, "..."]

    @property
    @kernel_settings()
    def total(self) -> Float[Array, "..."]:
        return self.missed + self.extraneous + self.composition + self.mode

    @kernel_settings()
    def sum(self) -> "Misfit":
        """Over all assemblages or experiments."""
        missed, extraneous, composition, mode = (getattr(self, term).sum() for term in TERMS)
        return Misfit(missed, extraneous, composition, mode, any_member(self.status.ravel()))


class Comparison(NamedTuple):
    """Values as they are compared, each one's unweighted term, and whether all could be used."""

    observed: Array
    predicted: Array
    terms: Array
    observed_usable: Bool[Array, "..."]
    predicted_usable: Bool[Array, "..."]


def score(observed: Observed, predicted: Any, scoring: Scoring | None = None) -> Misfit:
    """The misfit of a :class:`Predicted`, or of a plain array of compositions or values.

    >>> from jaxdiag.misfit import Predicted, observe
    >>> both = observe([[1.0, 1.0], [1.0, 3.0]])
    >>> print(score(both, Predicted(both.composition, matched=[True, False])).total)
    500.0
    """
    return _score(observed, as_predicted(predicted, observed), scoring or Scoring())


@jit
@inlined()
def _score(observed: Observed, predicted: Any, scoring: Scoring) -> Misfit:
    dtype = observed.composition.dtype
    matched = observed.present & predicted.matched
    count = observed.present.sum(axis=-1).astype(dtype)
    missed = count - matched.sum(axis=-1).astype(dtype)
    sound_weight = (observed.weight >= 0) & (observed.weight < jnp.inf)
    weight = jnp.where(matched & sound_weight, observed.weight, 0.0)

    compositions = compare_compositions(observed, predicted.composition, matched, scoring.composition_form)
    modes = compare_modes(observed, predicted.mode, matched, scoring.mode_form)
    sound_extraneous = jnp.isfinite(predicted.extraneous)
    unweighted = (
        missed / jnp.maximum(count, 1),
        (jnp.where(sound_extraneous, predicted.extraneous, 0.0) ** 2).sum(axis=-1),
        (weight * compositions.terms.sum(axis=-1)).sum(axis=-1),
        (weight * modes.terms).sum(axis=-1),
    )
    given = scoring.w_missing, scoring.w_extra, scoring.w_composition, scoring.w_mode
    weights = jnp.stack([jnp.asarray(each).astype(dtype) for each in given])
    sound_weights = ((weights >= 0) & (weights < jnp.inf)).all()

    measurable = (compositions.observed_usable & (sound_weight | ~observed.present)).all(axis=-1)
    predictable = compositions.predicted_usable.all(axis=-1) & sound_extraneous.all(axis=-1)
    status = (
        flag(~(measurable & modes.observed_usable), Status.BAD_MEASUREMENT)
        | flag(~(predictable & modes.predicted_usable & sound_weights), Status.BAD_PREDICTION)
        | flag(count == 0, Status.NOTHING_TO_COMPARE)
        | flag(missed > 0, Status.MISSED_PHASE)
    )
    weighted = zip(jnp.where(sound_weights, weights, 0.0), unweighted, strict=True)
    missed, extraneous, composition, mode = (nan_where(status, UNDEFINED, w * term) for w, term in weighted)
    return Misfit(missed, extraneous, composition, mode, status)


def compare_compositions(observed: Observed, predicted: Array, matched: Array, form: str) -> Comparison:
    counted = observed.measured & observed.present[..., None]
    x, error, usable = _cleaned(observed.composition, observed.error, counted, form, observed.normalise)
    counted &= matched[..., None]
    finite = jnp.isfinite(predicted) | ~counted
    y = jnp.where(counted & finite, predicted, 0.0)
    if observed.normalise:
        usable &= (x > 0).any(axis=-1) | ~(observed.measured.any(axis=-1) & observed.present)
        y = fractions(y, counted)
    terms = jnp.where(counted, discrepancy(form, x, y, error), 0.0)
    return Comparison(x, y, terms, usable, finite.all(axis=-1))


def compare_modes(observed: Observed, predicted: Array | None, matched: Array, form: str) -> Comparison:
    if observed.mode is None or observed.mode_error is None or predicted is None:
        nothing = jnp.zeros_like(observed.weight)
        return Comparison(nothing, nothing, nothing, jnp.array(True), jnp.array(True))
    x, error, usable = _cleaned(observed.mode, observed.mode_error, observed.present, form, True)
    counted = matched & (x > 0).any(axis=-1, keepdims=True)
    finite = jnp.isfinite(predicted) | ~counted
    y = jnp.where(counted & finite, predicted, 0.0)
    terms = jnp.where(counted, discrepancy(form, x, y, error), 0.0)
    return Comparison(x, y, terms, usable, finite.all(axis=-1))


def _cleaned(
    x: Array, error: Array, counted: Array, form: str, normalise: bool
) -> tuple[Array, Array, Array]:
    usable = is_usable(form, x, error) & ((x >= 0) | (not normalise))
    x, error = jnp.where(counted & usable, x, 0.0), jnp.where(counted & usable & (x != 0), error, 1.0)
    return fractions(x, counted) if normalise else x, error, (usable | ~counted).all(axis=-1)
