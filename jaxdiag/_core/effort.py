"""How hard the compiler should work on a kernel, for a CPU.

Without its optimiser, XLA compiles in half the time, and the kernel runs about four times as slowly. The
choice follows the kernel and the size of its job alone, so that the same call always rounds in the same way.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np

from jaxdiag._core.fusion import is_early_cpu

Options = dict[str, int | str]
"""For XLA's compiler. They hold for one program, and change no global setting."""

Effort = Callable[..., Options]
"""The options for a kernel, from its arguments."""

SMALL_JOB = 2**19
"""In values: 131 variables of 4,000 draws."""

_WITHOUT_LIBRARY: Options = {"xla_cpu_experimental_ynn_fusion_type": ""}  # which is slow on short axes
_SHARING = "cpu-parallel-task-assigner"  # XLA's pass that shares each operation among the cores
_TREES = "tree_reduction_rewriter"  # the one that adds in stages, which short sums in float64 do not need
_job: ContextVar[int] = ContextVar("job", default=0)


@contextmanager
def job_of(values: int) -> Iterator[None]:
    """Say how many values a series of blocks will work through, unless it is part of a larger job."""
    token = _job.set(job_size(values))
    try:
        yield
    finally:
        _job.reset(token)


def job_size(values: int) -> int:
    """That of the job in hand, or ``values`` if that is more."""
    return max(values, _job.get())


def is_small(values: int) -> bool:
    """Whether a call on so many values is all of a small job, or part of one."""
    return job_size(values) <= SMALL_JOB and jax.default_backend() == "cpu"


def is_in_large_job() -> bool:
    """Whether this is one of many calls, which each have a core to themselves."""
    return _job.get() > SMALL_JOB


def thorough(**_: Any) -> Options:
    """The whole optimiser. A CPU with narrower vectors uses its own."""
    return {"xla_cpu_prefer_vector_width": 512}


def by_draws(draws: jax.Array, cost: int = 1, **_: Any) -> Options:
    """For a kernel whose time follows the size of its draws, times ``cost``."""
    if not is_small(cost * draws.size):
        is_in_blocks = _job.get() > 0  # and then each core has a block of its own
        return thorough() | _without(_SHARING) if is_in_blocks else thorough()
    return _at_level(0) | (
        _without(_SHARING, _TREES)
        if draws.dtype == np.float64 and jax.config.jax_enable_x64
        else _without(_SHARING)
    )


def by_draws_and_terms(draws: jax.Array, log_density: jax.Array, **_: Any) -> Options:
    """Sorting a variable costs about as much as four terms do."""
    return by_draws(draws, math.ceil(math.prod(log_density.shape[2:]) / 4))


def for_few_calls(**_: Any) -> Options:
    """For many operations on small arrays, which run a few times."""
    return _at_level(0) | _WITHOUT_LIBRARY


def for_many_calls(**_: Any) -> Options:
    """For the same in a long loop. The optimiser's higher levels gain such a kernel nothing."""
    return _at_level(1) | _WITHOUT_LIBRARY


def _without(*passes: str) -> Options:
    return {"xla_disable_hlo_passes": ",".join(passes)}


def _at_level(level: int) -> Options:
    options: Options = {
        "xla_backend_optimization_level": level,
        "xla_llvm_disable_expensive_passes": True,
        "xla_cpu_parallel_codegen_split_count": 1,
    }
    if is_early_cpu() and level == 0:  # its older emitters are four times as quick
        options["xla_cpu_use_fusion_emitters"] = False
    return options
