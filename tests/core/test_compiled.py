"""A long-lived process holds a bounded number of our kernels, and keeps all of the user's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import chex
import jax
import numpy as np
import pytest
from jax._src.interpreters import partial_eval

import jaxdiag as jd
from jaxdiag._core import compiled
from tests.compiling import compilations, live_programs
from tests.reports import REPORTS, fit


def new_kernel():
    return compiled.jit(lambda x, power=1: x.sum() ** power, static=("power",))


def programs_besides_the_kept_kernels():
    compiled._kept.cache_clear()
    return live_programs()


def test_only_the_kernels_used_last_are_kept():
    kernel, before = new_kernel(), programs_besides_the_kept_kernels()
    with compilations() as names:
        for size in range(2, 2 + 2 * compiled.MOST_KERNELS):
            assert [float(kernel(np.ones(n))) for n in (1, size)] == [1, size]
    assert len(names) == 1 + 2 * compiled.MOST_KERNELS  # the one in constant use was compiled once
    assert len(live_programs(besides=before)) == compiled.MOST_KERNELS


def test_static_options_count_as_shapes_do_however_they_are_given():
    kernel, before = new_kernel(), programs_besides_the_kept_kernels()
    for power in range(compiled.MOST_KERNELS + 5):
        assert float(kernel(np.ones(1), power)) == 1
    assert len(live_programs(besides=before)) == compiled.MOST_KERNELS
    assert kernel(np.ones(2), power=3) == 8


def test_threads_that_meet_a_new_shape_together_compile_it_once():
    kernel, together = new_kernel(), threading.Barrier(4)

    def call(_):
        together.wait()
        return float(kernel(np.ones(3)))

    with compilations() as names, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, range(4))) == [3] * 4
    assert len(names) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "check", [jd.check, lambda fit: jd.report.batch({"fit": fit})], ids=["check", "batch"]
)
def test_many_shapes_of_fit_stay_bounded_and_leave_the_users_function_compiled(check, monkeypatch):
    monkeypatch.setattr(compiled, "MOST_KERNELS", 6)  # two shapes of fit, so that a few pass the bound
    monkeypatch.setattr(compiled, "_kept", lru_cache(6)(compiled._kept.__wrapped__))
    chex.clear_trace_counter()
    mine = jax.jit(chex.assert_max_traces(lambda x: jd.convergence.rhat(x).value, n=1))
    draws = fit(0)["posterior"]["good"]
    first, before = float(mine(draws)), programs_besides_the_kept_kernels()
    for size in range(4):
        check(fit(size))
    assert len(live_programs(besides=before)) == compiled.MOST_KERNELS
    with compilations() as names:
        assert float(mine(draws)) == first
    assert names == []


def test_the_traces_that_jax_numpy_makes_for_our_shapes_do_not_pile_up():
    kernel, counts = new_kernel(), []
    for size in range(1, 3 * compiled.MOST_KERNELS):
        jax.eval_shape(partial(kernel, power=2), np.ones(size))
        functions = [reference() for reference, *_ in partial_eval.trace_to_jaxpr.cache_keys()]
        counts.append(sum(getattr(function, "__name__", "") == "_reduce_sum" for function in functions))
    assert 0 < max(counts[compiled.MOST_KERNELS :]) <= compiled.MOST_KERNELS


def eager_moment_match(size):
    x = np.random.default_rng(0).normal(size=(4, 100 + size))
    return jd.sensitivity.moment_match(x, lambda x: (-(x**2) / 2, -(x**2) / 2), alpha=0.5)


def psens(size):
    return jd.psens(fit(size), var_names="good", delta=0.01)


def eager_hyperparameter_gradient(size):
    x = np.random.default_rng(0).normal(size=(4, 100 + size))
    return jd.sensitivity.hyperparameter_gradient(x, lambda scale: -(x**2) / scale, 2.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [*REPORTS.values(), psens, eager_moment_match, eager_hyperparameter_gradient],
    ids=[*REPORTS, "psens", "moment_match", "hyperparameter_gradient"],
)
def test_a_new_shape_compiles_nothing_that_escapes_the_bound(make):
    make(0)
    before = programs_besides_the_kept_kernels()
    make(1)
    compiled._kept.cache_clear()
    assert live_programs(besides=before) == []
