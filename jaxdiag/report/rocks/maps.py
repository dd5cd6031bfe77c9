"""The misfit at every node of a grid, as a Dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxdiag.misfit.terms import TERMS
from jaxdiag.petrology import Inversion


def maps(fits: Sequence[Inversion]) -> xr.Dataset:
    each = [_map(fit) for fit in fits]
    if len(each) == 1:
        return each[0]
    return xr.concat(each, "sample", coords="minimal", compat="equals").assign_coords(
        sample=[fit.comparison.name for fit in fits]
    )


def _map(fit: Inversion) -> xr.Dataset:
    misfit, grid = fit.nodes.misfit, fit.comparison.grid
    columns = {axis.key: values for axis, values in zip(grid.axes, grid.conditions.T, strict=True)}
    dims: tuple[str, ...] = ("point",)
    coords: dict[str, Any] = {key: (dims, values) for key, values in columns.items()}
    if fit.comparison.is_interpolated:
        coords = {key: np.unique(values) for key, values in columns.items()}
        dims = tuple(coords)
    values = {term: getattr(misfit, term) for term in TERMS} | {"misfit": misfit.total}
    return xr.Dataset({name: (dims, array) for name, array in values.items()}, coords)
