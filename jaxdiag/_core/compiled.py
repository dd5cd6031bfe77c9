"""Keep a long-lived process from holding too many compiled kernels."""

from collections.abc import Hashable

import jax

_MOST_SHAPES = 12
_compiled_shapes: set[Hashable] = set()


def make_room_for(shape: Hashable) -> None:
    """Each shape's kernels take up to 2,500 memory maps, and XLA crashes at Linux's limit of 65,530."""
    if shape not in _compiled_shapes and len(_compiled_shapes) >= _MOST_SHAPES:
        jax.clear_caches()
        _compiled_shapes.clear()
    _compiled_shapes.add(shape)
