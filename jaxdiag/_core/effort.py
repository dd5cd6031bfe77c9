"""How hard the compiler should work on a kernel.

Without its optimiser, XLA compiles for a CPU in half the time, and the kernel runs four times as slowly.
The choice follows the size of the job alone, so that the same call always rounds in the same way.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax

SMALL_JOB = 2**19
"""In values: 131 variables of 4,000 draws."""

QUICK_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
}

_job: ContextVar[int] = ContextVar("job", default=0)


@contextmanager
def job_of(values: int) -> Iterator[None]:
    """Say how many values a series of calls will work through, unless it is part of a larger job."""
    token = _job.set(job_size(values))
    try:
        yield
    finally:
        _job.reset(token)


def job_size(values: int = 0) -> int:
    """That of the job in hand, or ``values`` if that is more."""
    return max(values, _job.get())


def is_small(values: int) -> bool:
    """Whether a call on so many values is all of a small job, or part of one. 0 stands for not known."""
    return 0 < job_size(values) <= SMALL_JOB and jax.default_backend() == "cpu"


def draws_in(draws: jax.Array, **_: object) -> int:
    """The work of a kernel whose cost follows its draws alone."""
    return draws.size
