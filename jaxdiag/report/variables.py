"""Posterior variables as one array, so that a report compiles once, and the names of its columns."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxdiag._core.errors import InputError
from jaxdiag._core.precision import widened
from jaxdiag._core.text import Names, as_names, suggestion
from jaxdiag.io.groups import SAMPLE_DIMS
from jaxdiag.report.fit import sample_values
from jaxdiag.report.selection import names_in, select_names


def event_dims(variable: xr.DataArray) -> list[str]:
    return [str(dim) for dim in variable.dims if dim not in SAMPLE_DIMS]


def element_names(variable: xr.DataArray) -> list[str]:
    """``theta[0]``, or ``theta[Choate]`` where the dimension has distinct labels, in C order."""
    labels = []
    for dim in event_dims(variable):
        text = list(map(str, variable.get_index(dim).to_flat_index().astype(str)))
        labels.append(text if len(set(text)) == len(text) else list(map(str, range(len(text)))))
    return _named(str(variable.name), labels)


def indexed_names(name: str, shape: tuple[int, ...]) -> list[str]:
    return _named(name, [list(map(str, range(size))) for size in shape])


def _named(name: str, labels: list[list[str]]) -> list[str]:
    return [f"{name}[{', '.join(index)}]" for index in itertools.product(*labels)] if labels else [name]


def flatten(posterior: xr.Dataset) -> tuple[np.ndarray, list[str]]:
    """Float64 draws shaped (chain, draw, element), and the elements' names."""
    blocks, names = [], []
    for variable in posterior.data_vars.values():
        values = sample_values(variable)
        if values.dtype.kind in "iu" and values.size and max(-int(values.min()), int(values.max())) > 2**53:
            raise InputError(f"{variable.name!r} holds integers too large for float64. Subtract an offset.")
        blocks.append(widened(values.reshape(*values.shape[:2], math.prod(values.shape[2:]))))
        names += element_names(variable)
    if not names:
        raise InputError("The selected posterior variables have no elements.")
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1), names


@dataclass(frozen=True)
class Selection:
    """Some elements of some variables."""

    variables: list[str]
    columns: list[int] | slice
    names: list[str]

    def of(self, posterior: xr.Dataset) -> np.ndarray:
        """Float64 draws shaped (chain, draw, element)."""
        return flatten(posterior[self.variables])[0][..., self.columns]

    def of_draw(self, draw: Mapping[str, Any]) -> Array:
        """The elements of one draw of a model, as a vector."""
        values = jnp.concatenate([jnp.ravel(draw[name]).astype(float) for name in self.variables])
        return values[self.columns if isinstance(self.columns, slice) else np.array(self.columns)]


def select(posterior: xr.Dataset, asked: Names | None) -> Selection:
    """Whole variables such as ``theta``, and elements such as ``theta[0]``."""
    asked = None if asked is None else as_names(asked)
    if asked is None or any(name.startswith("~") for name in asked):
        variables = select_names(asked, names_in(posterior), "posterior variable")
        return Selection(variables, slice(None), [e for n in variables for e in element_names(posterior[n])])
    chosen = [_find(posterior, name) for name in asked]
    variables = as_names(variable for variable, _ in chosen)
    names = [element for name in variables for element in element_names(posterior[name])]
    wanted = {element for _, elements in chosen for element in elements}
    columns = [column for column, name in enumerate(names) if name in wanted]
    return Selection(variables, columns, [names[column] for column in columns])


def flatten_chosen(posterior: xr.Dataset, asked: Names | None) -> tuple[np.ndarray, list[str]]:
    selection = select(posterior, asked)
    return selection.of(posterior), selection.names


def _find(posterior: xr.Dataset, name: str) -> tuple[str, Sequence[str]]:
    """The variable that a name refers to, and which of its elements."""
    known = names_in(posterior)
    if name in known:
        return name, element_names(posterior[name])
    for variable in known:
        if name.startswith(f"{variable}["):
            known = element_names(posterior[variable])
            if found := [e for e in known if e.replace(", ", ",") == name.replace(", ", ",")]:
                return variable, found
    raise InputError(f"There is no posterior variable {name!r}. {suggestion(name, known)}")
