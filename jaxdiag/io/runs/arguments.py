"""The numbers among a function's arguments, which may be hyperparameters."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np


@dataclass(frozen=True)
class Call:
    """A function with its arguments."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def numbers(self) -> dict[str, Any]:
        """The arguments that hold only real numbers, by name, with those left at their defaults."""
        defaults = {name: p.default for name, p in inspect.signature(self.function).parameters.items()}
        values = defaults | dict(zip(self._positions(), self.args, strict=False)) | dict(self.kwargs)
        return {name: value for name, value in values.items() if _is_numeric(value)}

    def changed(self, values: Mapping[str, Any]) -> "Call":
        given = self._positions()[: len(self.args)]
        args = tuple(values.get(name, arg) for name, arg in zip(given, self.args, strict=False))
        keywords = {name: value for name, value in values.items() if name not in given}
        return Call(self.function, args + self.args[len(args) :], {**self.kwargs, **keywords})

    def _positions(self) -> list[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _is_numeric(value: Any) -> bool:
    kinds = {
        np.dtype(getattr(leaf, "dtype", type(leaf))).kind if _is_plain_array(leaf) else "O"
        for leaf in jax.tree.leaves(value)
    }
    return bool(kinds) and kinds <= set("iuf")


def _is_plain_array(leaf: Any) -> bool:
    if isinstance(leaf, jax.Array):
        return not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return type(leaf) in (int, float) or isinstance(leaf, np.ndarray | np.number)
