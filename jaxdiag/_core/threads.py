"""Keep a CPU's cores busy with blocks of work, since XLA leaves them idle within one small block."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from threading import local
from typing import TypeVar

import jax

from jaxdiag._core.settings import host_settings

Block = TypeVar("Block")
Result = TypeVar("Result")
_MOST_THREADS = 16
_this_thread = local()


def in_threads(function: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """``function`` of each block, in the caller's precision. A GPU takes them in turn."""
    in_pool = getattr(_this_thread, "in_pool", False)  # a thread of the pool must not wait on the pool
    if in_pool or jax.default_backend() != "cpu":
        return list(map(function, blocks))
    context, x64 = copy_context(), jax.config.jax_enable_x64

    def run(block: Block) -> Result:
        with host_settings(x64=x64):  # each thread has its own settings
            return jax.block_until_ready(context.copy().run(function, block))

    return list(_pool().map(run, blocks))


@cache
def _pool() -> ThreadPoolExecutor:
    def mark() -> None:
        _this_thread.in_pool = True

    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), __name__, initializer=mark)
