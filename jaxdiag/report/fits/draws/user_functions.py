"""A user's function of a fit's draws."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import suggestion
from jaxdiag.report.fits.draws.by_name import arrays_in
from jaxdiag.report.fits.draws.slabs import sample_values


class _Watched(Mapping[str, Any]):
    """Notes which variables a function asks for, and names the near matches of one that is not there."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.held = values
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name not in self.held:
            raise InputError(f"There is no posterior variable {name!r}. {suggestion(str(name), list(self))}")
        self.asked.add(name)
        return self.held[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)

    def __contains__(self, name: object) -> bool:
        return name in self.held


def draws_for(
    function: Callable[..., Any], posterior: xr.Dataset, *, pooled: bool = False
) -> dict[str, np.ndarray]:
    """The draws that a user's function reads, with floats as float64, so that a NaN in another does no harm.

    It takes one draw or, if ``pooled``, all of them and their weights.
    """
    numeric = {n: v for n, v in arrays_in(posterior).items() if "draw" in v.dims and v.dtype.kind in "biuf"}
    draws = {
        n: sample_values(v).astype(np.float64 if v.dtype.kind == "f" else v.dtype) for n, v in numeric.items()
    }
    lead = (posterior.sizes["chain"] * posterior.sizes["draw"],) * pooled
    shapes = {name: jax.ShapeDtypeStruct(lead + x.shape[2:], x.dtype) for name, x in draws.items()}
    weights = [jax.ShapeDtypeStruct(lead, np.float64)] * pooled
    asked: set[str] = set()

    def watched(values: dict[str, Any], *rest: Any) -> Any:
        result = function(seen := _Watched(values), *rest)
        asked.update(seen.asked)
        return result

    try:
        result = jax.eval_shape(watched, shapes, *weights)
    except jax.errors.JAXTypeError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"The function must use jax.numpy, with no NumPy and no if. JAX said: {cause}"
        ) from error
    if pooled and not isinstance(result, jax.ShapeDtypeStruct):
        raise InputError("A statistic must return one array. Give each of several its own name.")
    return {name: draws[name] for name in asked} or draws
