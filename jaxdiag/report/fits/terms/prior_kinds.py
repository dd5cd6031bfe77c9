"""What kind of prior each term is: from its mark or, since most saved fits have none, from the draws."""

import math
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from jaxdiag._core.precision import relative_step
from jaxdiag.io.fits.roles import HIERARCHICAL, PRIOR, ROLE
from jaxdiag.report.fits.draws.fit import positions_of
from jaxdiag.report.fits.draws.slabs import check_real_draws, event_dims, event_shape, some_elements

_DRAWS_TESTED = 4000  # or up to twice that; in a file, each draw of each element costs a read
_ELEMENTS_TESTED = 16
_LEAST_RETURNS = 5
_COARSEST_ROUNDING = 0.01
_TURNING_SHARE = 0.1  # real top-level terms turn at under 1% of steps, and hierarchical ones at over 50%


@dataclass(frozen=True)
class PriorKinds:
    """Names of the terms that need a remark. Every other term is a plain top-level prior."""

    hierarchical: list[str] = field(default_factory=list)
    """These depend on other parameters."""
    marked: list[str] = field(default_factory=list)
    """Those of them that say so."""
    standard_normal: list[str] = field(default_factory=list)
    """These vectors may be coefficients or non-centred offsets."""
    untested: list[str] = field(default_factory=list)
    """These have no posterior variable of the same name and shape."""


def classify(terms: xr.Dataset, posterior: xr.Dataset) -> PriorKinds:
    kinds = PriorKinds()
    for name, term in terms.data_vars.items():
        role = term.attrs.get(ROLE)
        if role == HIERARCHICAL:
            kinds.hierarchical.append(str(name))
            kinds.marked.append(str(name))
            continue
        columns = _some_finite_columns(term, posterior[name]) if name in posterior.data_vars else []
        if role != PRIOR and not columns:
            kinds.untested.append(str(name))
        elif (
            role != PRIOR and np.mean([_turning_share(x, density) for x, density in columns]) > _TURNING_SHARE
        ):
            kinds.hierarchical.append(str(name))
        elif len(columns) > 1 and all(_is_standard_normal(x, density) for x, density in columns):
            kinds.standard_normal.append(str(name))
    return kinds


def pairing(term: xr.DataArray, variable: xr.DataArray) -> np.ndarray | None:
    """For each of a variable's elements, the place of the term's, if their shapes match."""
    check_real_draws(variable)
    check_real_draws(term)
    dims, wanted_dims, shape = event_dims(term), event_dims(variable), event_shape(term)
    places = np.arange(math.prod(shape)).reshape(shape)
    for dim in term.indexes.keys() & variable.indexes.keys() & set(dims):
        held, wanted = term.indexes[dim], variable.indexes[dim]
        reordered = len(held) == len(wanted) and not held.equals(wanted)
        if reordered and (positions := positions_of(wanted, held)) is not None:
            places = places.take(positions, dims.index(dim))
    if set(dims) == set(wanted_dims):
        places = places.transpose([dims.index(dim) for dim in wanted_dims])
    return places.ravel() if places.shape == event_shape(variable) else None


def _some_finite_columns(term: xr.DataArray, variable: xr.DataArray) -> list[tuple[np.ndarray, np.ndarray]]:
    if (places := pairing(term, variable)) is None or not len(places):
        return []
    spread = np.linspace(0, len(places) - 1, min(len(places), _ELEMENTS_TESTED)).round().astype(int)
    if (step := variable.sizes["chain"] * variable.sizes["draw"] // _DRAWS_TESTED) > 1:
        term, variable = (each.isel(draw=slice(None, None, step)) for each in (term, variable))
    columns = zip(some_elements(variable, spread).T, some_elements(term, places[spread]).T, strict=True)
    # A missing draw of the variable should not change which priors every other row is judged by.
    masked = ((x, density, np.isfinite(x) & np.isfinite(density)) for x, density in columns)
    return [(x[mask], density[mask]) for x, density, mask in masked if mask.sum() > 2]


def _turning_share(x: np.ndarray, density: np.ndarray) -> float:
    """How often the term changes direction when ordered by x. A function of x alone does so a few times.

    The share is of the chain's moves, so that neither repeated draws nor a discrete x distort it.
    """
    if _repeats_with_x(x, density):
        return 0.0
    rounding = _rounding(density)
    density = density.astype(np.float64)
    steps = np.diff(density[np.argsort(x)])
    rising = steps[abs(steps) > rounding] > 0
    moves = int((abs(np.diff(density)) > rounding).sum())
    # A few turns among few moves prove nothing.
    return int((rising[1:] != rising[:-1]).sum()) / max(moves, 50)


def _repeats_with_x(x: np.ndarray, density: np.ndarray) -> bool:
    """Whether the term is the same each time the chain comes back to a value of x.

    That settles it for counts and for tight float32 priors, whose rounding can look like a parent.
    """
    arrivals = np.flatnonzero(x[1:] != x[:-1]) + 1
    if len(arrivals) - len(np.unique_counts(x[arrivals]).values) < _LEAST_RETURNS:
        return False
    order = arrivals[np.argsort(x[arrivals])]
    returns = x[order][1:] == x[order][:-1]
    return bool((density[order][1:] == density[order][:-1])[returns].all())


def _is_standard_normal(x: np.ndarray, density: np.ndarray) -> bool:
    half_square = x.astype(np.float64) ** 2 / 2
    return bool(x.min() < 0 < x.max() and np.ptp(density + half_square) < 1e-3 * np.ptp(half_square))


def _rounding(density: np.ndarray) -> float:
    """Changes below this may come from arithmetic, not from a parent."""
    wide = density.astype(np.float64)
    # Large parts that cancel, as in a tight gamma prior, leave values on a grid coarser than their dtype's.
    grid = np.diff(np.unique(wide)).min(initial=_COARSEST_ROUNDING)
    return 4 * max(grid, relative_step(density.dtype) * abs(wide).max()) + 1e-3 * wide.std()
