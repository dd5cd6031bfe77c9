"""What a sampler's log density may hold besides the saved terms, and still be the same model.

Each function gives slots. A slot's columns are alternatives, of which the density holds at most one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxdiag.report.fits.draws.slabs import event_shape, sample_values

_GAPS = np.geomspace(1e-5, 10, 14)  # from the extreme draw to a bound, as shares of the range
_SHORT_VECTOR = 64
_MOST_OWN_BOUNDS = 10  # the elements of a longer vector are taken to share theirs
_MOST_BOUNDED_ELEMENTS = 1000


class Slot(NamedTuple):
    owner: str
    columns: np.ndarray
    """Shaped (draw, alternative)."""


def pooled(variable: xr.DataArray) -> np.ndarray:
    return sample_values(variable).reshape(-1, *event_shape(variable)).astype(np.float64)


def usual_jacobians(variable: xr.DataArray) -> Iterator[Slot]:
    """Of variables that are positive, within 0 or −1 and 1, ordered, or a correlation's Cholesky factor."""
    first = sample_values(variable, {"chain": [0], "draw": [0]})[0, 0]
    increasing = first.ndim > 0 and first.shape[-1] > 1 and (np.diff(first) > 0).all()
    if first.size > _SHORT_VECTOR and not (first.min() > -1 or increasing or _has_unit_rows(first)):
        return
    x = pooled(variable)
    gaps = [x, 1 - x, 1 + x] if abs(x).max() < 1 else [x]
    if increasing:
        gaps += [np.diff(x), np.diff(np.log(x))]
    if _has_unit_rows(first):
        gaps.append(np.tril(1 - np.cumsum(x**2, axis=-1), -1))
    for gap in gaps:
        gap = gap.reshape(len(x), -1)
        logs = np.log(gap[:, (gap > 0).all(axis=0)])
        # Only some elements may be bounded, such as the diagonal of a Cholesky factor.
        for column in logs.T if logs.shape[1] <= _SHORT_VECTOR else [logs.sum(axis=1)]:
            yield Slot(str(variable.name), column[:, None])


def _has_unit_rows(x: np.ndarray) -> bool:
    return x.ndim > 1 and x.shape[-1] == x.shape[-2] and np.allclose((x**2).sum(axis=-1), 1, atol=1e-4)


def bound_jacobians(variables: list[xr.DataArray]) -> Iterator[Slot]:
    """Of a lower and an upper bound anywhere, since a fit does not record them."""
    elements = 0
    for variable in sorted(variables, key=lambda variable: variable.size):
        if (elements := elements + int(np.prod(event_shape(variable)))) > _MOST_BOUNDED_ELEMENTS:
            return
        x = pooled(variable)
        x = x.reshape(len(x), -1)
        for part in np.hsplit(x, x.shape[1] if x.shape[1] <= _MOST_OWN_BOUNDS else 1):
            for distance in (part - part.min(), part.max() - part):
                columns = [np.log(distance + gap * np.ptp(part)).sum(axis=1) for gap in _GAPS]
                yield Slot(str(variable.name), np.stack(columns, axis=1))


def group_priors(vector: xr.DataArray, scalars: dict[str, np.ndarray]) -> Iterator[Slot]:
    """Of normal effects with a learned sd, centred or not. Bambi, for one, does not save their terms."""
    x = pooled(vector)
    x = x.reshape(len(x), -1)
    size, mean, variance, columns = x.shape[1], x.mean(axis=1), x.var(axis=1), []
    for sd in (values for values in scalars.values() if values.min() > 0):
        for location in (0, *scalars.values()):
            squares = size * (variance + (mean - location) ** 2) / sd**2
            if abs(squares.mean() - size) < 3 * squares.std():
                columns += [-squares / 2, -squares / 2 - size * np.log(sd)]
    if columns:
        yield Slot(str(vector.name), np.stack(columns, axis=1))
