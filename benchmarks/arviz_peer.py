"""ArviZ's answer for both components. As a script, given a command's name and a file, it is the cold peer."""

import sys
import warnings
from typing import Any

import xarray as xr

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az

VERSION = az.__version__


def load(path: str) -> Any:
    data = az.from_netcdf(path)
    for group in ("posterior", "log_prior", "log_likelihood"):
        data[group].load()
    return data


def sensitivities(data: Any) -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # for a constant
        warnings.simplefilter("ignore", FutureWarning)
        if hasattr(az, "psense"):
            return [az.psense(data, group=group) for group in ("prior", "likelihood")]
        return [az.psens(data, component=component) for component in ("prior", "likelihood")]


def from_groups(groups: dict[str, xr.Dataset]) -> Any:
    return xr.DataTree.from_dict(groups) if hasattr(az, "psense") else az.InferenceData(**groups)


def each_prior_term(data: Any) -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        if hasattr(az, "psense"):
            return [az.psense(data, group="prior", group_var_names=name) for name in data["log_prior"]]
        return [az.psens(data, component="prior", component_var_names=name) for name in data["log_prior"]]


if __name__ == "__main__":
    fit = load(sys.argv[2])
    print(sensitivities(fit))
    if sys.argv[1] == "check":
        print(az.summary(fit))
