"""ArviZ's answer for both components. Run as a script on a netCDF file, it is the cold-start peer."""

import sys
import warnings
from typing import Any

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
        warnings.simplefilter("ignore", FutureWarning)
        if hasattr(az, "psense"):
            return [az.psense(data, group=group) for group in ("prior", "likelihood")]
        return [az.psens(data, component=component) for component in ("prior", "likelihood")]


if __name__ == "__main__":
    print(sensitivities(load(sys.argv[1])))
