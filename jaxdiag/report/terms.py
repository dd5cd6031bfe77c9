"""Choose terms of a log density and add them into one value for each draw."""

import numpy as np
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.precision import has_lost_precision, relative_step, typical_value
from jaxdiag._core.text import Names, as_names, listing
from jaxdiag.io.stan_terms import TOTALS, parts_among
from jaxdiag.report.fit import sample_values
from jaxdiag.report.selection import names_in, select_names
from jaxdiag.report.variables import element_names


def choose_terms(terms: xr.Dataset, group: str, asked: Names | None) -> list[str]:
    """The terms asked for, or all. Stan's total is counted once, and a tag ``a`` means ``lprior_a``."""
    known, total = names_in(terms), TOTALS[group]
    if asked is not None:
        asked = [_untagged(name, total, known) for name in as_names(asked)]
    chosen = select_names(asked, known, f"{group} term")
    if total not in chosen:
        return chosen
    parts = parts_among(known, group)
    if excluded := [name for name in asked or [] if name.startswith("~") and name[1:] in parts]:
        raise InputError(
            f"{excluded[0][1:]} cannot be taken out of {total}. Name the parts to scale instead."
        )
    return [name for name in chosen if name not in parts]


def _untagged(name: str, total: str, known: list[str]) -> str:
    tag = name.removeprefix("~")
    is_tag = tag not in known and f"{total}_{tag}" in known
    return f"{name.removesuffix(tag)}{total}_{tag}" if is_tag else name


def summed(terms: xr.Dataset, group: str) -> np.ndarray:
    """The sum of every element of every term, in float64 and centred, shaped (chain, draw)."""
    total, steps = np.zeros((terms.sizes.get("chain", 1), terms.sizes.get("draw", 1))), {}
    for name, term in terms.data_vars.items():
        values = sample_values(term)
        if values.size == 0:
            raise InputError(f"The {group} term {name!r} has no elements. Leave it out.")
        with np.errstate(all="ignore"):
            subtotal = values.sum(axis=tuple(range(2, values.ndim)), dtype=np.float64)
        if not np.isfinite(subtotal).all():
            raise _non_finite_error(term, values, subtotal, group)
        total += subtotal - typical_value(subtotal)
        steps[name] = _rounding_step(term, values)
    step = np.linalg.norm(list(steps.values()))
    if has_lost_precision(step, total.std()):
        raise _lost_precision_error(terms[max(steps, key=steps.__getitem__)], step, group)
    return total


def _rounding_step(term: xr.DataArray, values: np.ndarray) -> float:
    """The size of the rounding in a term's sum, from how its elements were stored."""
    size = abs(typical_value(values))
    steps = size * relative_step(values.dtype)
    if digits := term.attrs.get("significant_digits"):
        steps = np.maximum(steps, 10 ** (np.floor(np.log10(np.maximum(size, 1e-100))) + 1 - digits))
    return float(np.hypot.reduce(np.ravel(steps)))


def _non_finite_error(term: xr.DataArray, values: np.ndarray, subtotal: np.ndarray, group: str) -> InputError:
    bad = np.argwhere(~np.isfinite(subtotal))
    chain, draw = bad[0]
    elements = values[chain, draw].ravel()
    element = int(np.argmin(np.isfinite(elements)))
    others = f", and is not finite in {len(bad) - 1:,} more draws" if len(bad) > 1 else ""
    return InputError(
        f"The {group} term {listing([element_names(term)[element]])} is {subtotal[chain, draw]} at chain "
        f"{term.get_index('chain')[chain]}, draw {term.get_index('draw')[draw]}{others}. "
        "Correct how it is computed, or remove it from the fit."
    )


def _lost_precision_error(term: xr.DataArray, step: float, group: str) -> InputError:
    digits = term.attrs.get("significant_digits")
    stored = f"with {digits} significant digits" if digits else f"as {term.dtype}"
    fix = "Run CmdStan with sig_figs=12" if digits else "Compute it in float64"
    return InputError(
        f"The {group} term {term.name!r} has lost its precision: stored {stored}, it moves in steps of about "
        f"{step:.2g}, too coarse to reweight by. {fix}, or store one value for each observation."
    )
