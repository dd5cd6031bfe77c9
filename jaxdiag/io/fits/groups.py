"""A fit in any of the forms that users hold it, as plain groups."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxdiag._core.errors import InputError

SAMPLE_DIMS = ("chain", "draw")


def dataset_from_arrays(arrays: Mapping[str, Any], group: str) -> xr.Dataset:
    """Label (chain, draw, ...) arrays as ArviZ does, numbering each dimension from 0."""
    variables = {}
    for name, values in arrays.items():
        if not isinstance(values, xr.DataArray):
            values = np.asarray(values)
            if values.ndim < 2:
                raise InputError(
                    f"{group} variable {name!r} must be shaped (chain, draw, ...), but its shape is "
                    f"{values.shape}. For a single chain, pass values[None]."
                )
            values = ((*SAMPLE_DIMS, *(f"{name}_dim_{i}" for i in range(values.ndim - 2))), values)
        variables[name] = values
    try:
        dataset = xr.Dataset(variables)
    except ValueError as error:
        raise InputError(
            f"The variables in {group} do not have the same chains and draws: {error}"
        ) from error
    return dataset.assign_coords(
        {d: np.arange(n) for d, n in dataset.sizes.items() if d not in dataset.coords}
    )


def is_path(data: Any) -> bool:
    """Whether ``data`` is a path, or a list of them."""
    paths = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def as_paths(data: Any) -> list[Path]:
    return [Path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]


def get_group(data: Any, group: str) -> xr.Dataset | None:
    """One group of a DataTree, an InferenceData or a dict of groups; None if it is missing or empty."""
    if isinstance(data, xr.Dataset) or not isinstance(data, Mapping):
        raise InputError(
            "Expected a fit with groups (a DataTree, an InferenceData, a dict of groups or a path) or a "
            f"NumPyro MCMC, but got {type(data).__name__}."
        )
    found = data.get(group)
    if isinstance(found, xr.DataTree):
        found = found.to_dataset()
    elif isinstance(found, Mapping) and not isinstance(found, xr.Dataset):
        found = dataset_from_arrays(found, group)
    elif found is not None and not isinstance(found, xr.Dataset):
        raise InputError(f"The group {group} must map names to arrays, but it is {type(found).__name__}.")
    return found if found is not None and found.data_vars else None
