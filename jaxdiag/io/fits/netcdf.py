"""ArviZ's netCDF files, as PyMC and NumPyro users save them."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing

_MOST_GIB, _MOST_GIB_IN_SLABS = 64, 4096
_SMALL = 2**26  # bytes; below this, one read of each variable is quicker than several of its parts


def read_netcdf(path: Path, *, lazy: bool = False) -> xr.DataTree:
    """Load every group and close the file, unless ``lazy`` and the file is large."""
    try:
        with _with_little_read_ahead(path), ExitStack() as unless_kept:
            tree = unless_kept.enter_context(
                xr.open_datatree(
                    path, engine="h5netcdf", phony_dims="sort", decode_timedelta=False, cache=False
                )
            )
            _check_posterior(path, tree)
            _check_size(path, tree, lazy)
            if lazy and tree.nbytes > _SMALL:
                unless_kept.pop_all()
            else:
                tree.load()
    except (InputError, PermissionError):
        raise
    except (OSError, KeyError, RuntimeError, ValueError) as error:  # h5py's errors for damaged files
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not a whole netCDF-4 file ({cause}). Save the fit again with its to_netcdf method."
        ) from error
    return tree


def _check_posterior(path: Path, tree: xr.DataTree) -> None:
    if "posterior" not in tree.children:
        raise InputError(
            f"{path} has no posterior group (its groups: {listing(tree.children) or 'none'}). "
            "Save the whole fit with its to_netcdf method, not one of its groups."
        )


def _check_size(path: Path, tree: xr.DataTree, lazy: bool) -> None:
    """By the sizes that it declares, since a compressed file can unpack to far more than its own."""
    if tree.nbytes > (most := _MOST_GIB_IN_SLABS if lazy else _MOST_GIB) * 2**30:
        advice = "Split it by variable." if lazy else "Give its path to jd.check, or read it with lazy=True."
        raise InputError(
            f"{path} unpacks to {tree.nbytes / 2**30:,.0f} GiB, past the limit of {most:,} GiB. {advice}"
        )


def _with_little_read_ahead(path: Path) -> closing[Any]:
    """HDF5 would read 64 KiB for each draw of a slab, however narrow. A file's first opener sets that."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(4096)  # a page, which still joins short rows
    return closing(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access))
