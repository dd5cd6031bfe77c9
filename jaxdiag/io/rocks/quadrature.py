"""A posterior from quadrature, in the layout of a sampler's fit."""

from collections.abc import Sequence

import jax
import numpy as np
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.settings import host_settings
from jaxdiag._core.status import UNDEFINED, Status
from jaxdiag.misfit import Posterior


def from_quadrature(posterior: Posterior, names: Sequence[str], *, seed: int = 0) -> xr.DataTree:
    """4 × 1,000 independent draws of :func:`jaxdiag.misfit.posterior`, with log prior and likelihood."""
    if len(names) != len(posterior.mean):
        raise InputError(f"Give one name for each of the {len(posterior.mean)} parameters, not {len(names)}.")
    if posterior.status & int(UNDEFINED):
        raise InputError(f"The posterior is undefined: its status is {Status(int(posterior.status)).name}.")
    with host_settings():
        parameters, log_prior, log_likelihood = map(np.asarray, posterior.draws(jax.random.key(seed)))
    groups = {
        "posterior": dict(zip(names, np.moveaxis(parameters, -1, 0), strict=True)),
        "log_prior": {"ranges": log_prior},
        "log_likelihood": {"observed": log_likelihood},
    }
    return xr.DataTree.from_dict(
        {
            group: xr.Dataset({key: (("chain", "draw"), x) for key, x in held.items()})
            for group, held in groups.items()
        }
    )
