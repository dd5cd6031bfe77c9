"""ArviZ's netCDF files, as PyMC and NumPyro users save them."""

from pathlib import Path

import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing


def read_netcdf(path: Path) -> xr.DataTree:
    """Load every group, and leave the file closed."""
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort", decode_timedelta=False) as file:
            tree = file.load()
    except PermissionError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError) as error:  # h5py's errors for damaged files
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not a whole netCDF-4 file ({cause}). Save the fit again with its to_netcdf method."
        ) from error
    if "posterior" not in tree.children:
        raise InputError(
            f"{path} has no posterior group (its groups: {listing(tree.children) or 'none'}). "
            "Save the whole fit with its to_netcdf method, not one of its groups."
        )
    return tree
