"""Synthetic inputs for the cases."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import jaxdiag as jd

SIZE = (4, 1000)
DIMS = ("chain", "draw")


def _tree(groups: dict[str, dict[str, Any]]) -> xr.DataTree:
    coords = dict(zip(DIMS, map(np.arange, SIZE), strict=True))
    return xr.DataTree.from_dict({name: xr.Dataset(group, coords) for name, group in groups.items()})


def regression(variables: int, observations: int | None = None) -> xr.DataTree:
    """Two scalars and a vector, each with a prior term, and a pointwise likelihood.

    The draws are autocorrelated, and a twentieth of them repeat, as a sampler's do.
    """
    rng = np.random.default_rng(21)
    x = rng.normal(size=(*SIZE, variables))
    for draw in range(1, SIZE[1]):
        moved = 0.3 * x[:, draw - 1] + 0.91**0.5 * x[:, draw]
        x[:, draw] = np.where(rng.random((SIZE[0], 1)) < 0.05, x[:, draw - 1], moved)
    mu, sigma, beta = x[..., 0], np.exp(x[..., 1] / 4), x[..., 2:]
    fitted = x[..., np.arange(observations or variables) % variables]
    vector = (*DIMS, "predictor")
    groups = {
        "posterior": {"mu": (DIMS, mu), "sigma": (DIMS, sigma), "beta": (vector, beta)},
        "log_prior": {
            "mu": (DIMS, -((mu + 1) ** 2) / 4),
            "sigma": (DIMS, -sigma),
            "beta": (vector, -(beta**2) / 200),
        },
        "log_likelihood": {"y": ((*DIMS, "observation"), -((fitted - 0.1) ** 2) / 50)},
    }
    return _tree(groups)


def many_terms(count: int) -> xr.DataTree:
    """Scalars that each have a prior term of their own, which decides them."""
    x = np.random.default_rng(21).normal(size=(count, *SIZE))
    groups = {
        "posterior": {f"x{at}": (DIMS, own) for at, own in enumerate(x)},
        "log_prior": {f"x{at}": (DIMS, -(own**2) / 2) for at, own in enumerate(x)},
        "log_likelihood": {"y": (DIMS, -(x[0] ** 2) / 100)},
    }
    return _tree(groups)


def fit(variables: int) -> xr.DataTree:
    """The eight schools have 18 variables."""
    return jd.io.read(jd.data.EIGHT_SCHOOLS) if variables == 18 else regression(variables)


def run(variables: int) -> Any:
    """A model with a hyperparameter."""
    x = np.random.default_rng(21).normal(size=(*SIZE, variables))
    return jd.io.PytreeRun(
        {"x": x},
        log_prior=lambda p, scale=2.0: {"x": -((p["x"] / scale) ** 2) / 2},
        log_likelihood=lambda p: -0.375 * p["x"] ** 2,
    )


@cache
def saved_fit(folder: Path, variables: int) -> Path:
    """In compressed chunks, as ArviZ saves one."""
    tree, path = regression(variables), folder / f"fit{variables}.nc"
    encoding = {
        node.path: {name: {"zlib": True} for name in node.data_vars} for node in tree.children.values()
    }
    tree.to_netcdf(path, engine="h5netcdf", encoding=encoding)
    return path


def dates(count: int) -> np.ndarray:
    """Radiocarbon ages and their errors."""
    rng = np.random.default_rng(21)
    return np.stack([rng.uniform(500, 12_000, count), rng.uniform(20, 60, count)], axis=-1).round()


@cache
def saved_dates(folder: Path, count: int) -> Path:
    path = folder / f"dates{count}.csv"
    np.savetxt(path, dates(count), "%d", ",", header="age,error", comments="")
    return path
