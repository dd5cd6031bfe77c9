"""A saved prior term beside the draws of the variable that it belongs to."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import xarray as xr

from jaxdiag.report.fits.draws.fit import positions_of
from jaxdiag.report.fits.draws.slabs import (
    check_real_draws,
    each_slab,
    event_dims,
    event_shape,
    sample_values,
    some_elements,
)

_DRAWS_TESTED = 4000  # or up to twice that; in a file, each draw of each element costs a read
_ELEMENTS_TESTED = 16
_SHORT_VECTOR = 6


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


class Draws:
    """A few thousand draws of one variable or term, pooled over chains, and read only as needed."""

    def __init__(self, array: xr.DataArray) -> None:
        check_real_draws(array)
        step = array.sizes["chain"] * array.sizes["draw"] // _DRAWS_TESTED
        self.array = array.isel(draw=slice(None, None, step)) if step > 1 else array
        self.name, self.shape = str(array.name), event_shape(array)
        self.size = math.prod(self.shape)

    @property
    def tested(self) -> np.ndarray:
        """The places of a few evenly spaced elements."""
        return np.linspace(0, self.size - 1, min(self.size, _ELEMENTS_TESTED)).round().astype(int)

    @cached_property
    def few(self) -> np.ndarray:
        """Those elements, shaped (draw, element)."""
        return self.at(self.tested)

    def at(self, places: np.ndarray) -> np.ndarray:
        return some_elements(self.array, places)

    def whole(self) -> np.ndarray:
        values = self.few if self.size <= _ELEMENTS_TESTED else sample_values(self.array)
        return values.reshape(-1, self.size).astype(np.float64)

    def total(self, function: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The sum over every element of ``function`` of it, for each draw."""
        return self._summed(lambda x: np.einsum("...e->...", function(x), dtype=np.float64))

    def squares(self) -> np.ndarray:
        return self._summed(lambda x: np.einsum("...e,...e->...", x, x, dtype=np.float64))

    def _summed(self, of_elements: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if self.size <= _ELEMENTS_TESTED:
            return of_elements(self.few)
        slabs = each_slab(lambda pieces: sum(of_elements(piece.values) for piece in pieces), [self.array])
        return np.ravel(sum(slabs))


class SavedPrior:
    """The term has a density for each element of its variable, or for each vector or matrix in it."""

    def __init__(self, term: xr.DataArray, variable: xr.DataArray) -> None:
        self.term, self.variable = Draws(term), Draws(variable)
        self.name = self.term.name
        self._places = pairing(term, variable)

    @property
    def elementwise(self) -> bool:
        return self._places is not None

    @property
    def dimension(self) -> int:
        """How many elements share one density."""
        return self.variable.size // self.term.size

    @cached_property
    def examples(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A few of its densities, each with its elements shaped (draw, element). Empty if none is usable."""
        if not self.term.size or not self.variable.size:
            return []
        if self._places is not None:
            places = self._places[self.variable.tested]
            densities = self.term.few if np.array_equal(places, self.term.tested) else self.term.at(places)
            pairs = [(x[:, None], t) for x, t in zip(self.variable.few.T, densities.T, strict=True)]
        elif self.variable.shape[: len(self.term.shape)] == self.term.shape or self.term.size == 1:
            pairs = [(self.variable.at(np.arange(self.dimension)), self.term.at(np.zeros(1, int))[:, 0])]
        else:
            return []
        return [found for pair in pairs if (found := _without_gaps(*pair)) is not None]

    def parts(self) -> list["SavedPrior"]:
        """The elements of a short positive vector, each of which may be the scale of other effects."""
        term, variable = self.term.array, self.variable.array
        if self._places is None or variable.ndim != 3 or not 1 < self.variable.size <= _SHORT_VECTOR:
            return []
        places = enumerate(self._places) if self.variable.few.min() > 0 else ()
        return [
            SavedPrior(term.isel({event_dims(term)[0]: at}), variable.isel({event_dims(variable)[0]: index}))
            for index, at in places
        ]

    def every_element(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each element of an elementwise term, with its density."""
        return list(zip(self.variable.whole().T, self.term.whole()[:, self._places].T, strict=True))


def _without_gaps(x: np.ndarray, density: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A missing draw should not change which priors every row is judged by, so a sound one stands in."""
    sound = np.isfinite(x).all(axis=1) & np.isfinite(density)
    if sound.all():
        return x, density
    if sound.sum() <= 2:
        return None
    stand_ins = np.maximum.accumulate(np.where(sound, np.arange(len(x)), sound.argmax()))
    return x[stand_ins], density[stand_ins]
