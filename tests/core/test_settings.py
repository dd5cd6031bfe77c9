"""The user's JAX settings change no answer, and are as they were afterwards."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxdiag as jd
from tests import reports
from tests.kernels import KERNELS
from tests.reports import REPORTS

STRICT = {"jax_debug_nans": True, "jax_debug_infs": True, "jax_numpy_rank_promotion": "raise"}


@contextmanager
def configured(**settings):
    """For the whole process, as users set them, so that our threads see them too."""
    before = {name: getattr(jax.config, name) for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        yield
        assert {name: getattr(jax.config, name) for name in settings} == settings
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def members_of(result):
    """Its fields, and whatever its properties compute."""
    if isinstance(result, jax.Array):
        return [result]
    names = [name for name, member in vars(type(result)).items() if isinstance(member, property)]
    return [result, *(getattr(result, name) for name in names)]


@pytest.mark.slow
@pytest.mark.parametrize("spoilt", [False, True], ids=["sound", "with_nan"])
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_under_strict_settings(name, spoilt, rng):
    x = rng.uniform(1, 2, (4, 203, 17)).astype(np.float32)
    if spoilt:
        x[:, :, 0] = np.nan

    def answers():
        results = KERNELS[name](x)
        results = results if type(results) is tuple else (results,)
        return jax.tree.leaves(list(map(members_of, results)))

    expected = answers()
    with configured(**STRICT):
        found = answers()
    assert expected
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def test_transformed_kernels_under_strict_settings(rng):
    draws = rng.normal(size=(4, 100, 2)).astype(np.float32)
    draws[..., 1] = 1  # undefined, so that the kernel's result holds NaN

    def first(draws):
        return jd.sensitivity.power_scaling(draws, -(draws[..., 0] ** 2)).value[0]

    def answers():
        return jax.jit(first)(draws), jax.grad(jax.jit(first))(draws), jax.vmap(jax.jit(first))(draws[None])

    expected = answers()
    with configured(**STRICT):
        for ours, theirs in zip(answers(), expected, strict=True):
            assert_array_equal(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("name", REPORTS)
def test_reports_under_strict_settings_and_in_either_precision(name):
    expected = REPORTS[name](0).to_dict()
    for x64 in (False, True):
        with configured(**STRICT, jax_enable_x64=x64, jax_numpy_dtype_promotion="strict"):
            report = REPORTS[name](0)
            assert report.to_dict() == expected
    with configured(**STRICT):
        assert "</html>" in jd.to_html(report)


def test_the_users_own_nan_still_stops_them_afterwards():
    def session():
        root = jax.jit(jnp.sqrt)
        root(1.0)
        assert jd.check(reports.fit(0)).convergence.constants == ["constant"]
        assert np.isnan(jd.convergence.rhat(np.ones((4, 100))).value)
        with pytest.raises(FloatingPointError):
            root(-1.0)

    # In a new thread, since JAX's own functions, as other tests call them, end a thread's checks too.
    with configured(**STRICT), ThreadPoolExecutor(1) as thread:
        thread.submit(session).result()


def test_a_users_densities_are_evaluated_at_the_highest_matmul_precision(rng):
    seen = set()

    def log_density(x, scale=1.0):
        seen.add(jax.config.jax_default_matmul_precision)
        return -((x / scale) ** 2) / 4

    x = rng.normal(size=(4, 200))
    run = jd.io.PytreeRun(x, log_prior=log_density, log_likelihood=log_density)
    values = jd.misfit.observe_values([1.0])
    with configured(jax_default_matmul_precision="bfloat16"):
        run.terms()
        jd.check(run)
        jd.report.hyperparameters(run)
        run.unconstrained().log_posterior(x[0, 0])
        jd.sensitivity.moment_match(x, lambda x: (log_density(x), log_density(x)), alpha=2.0)
        jd.sensitivity.hyperparameter_gradient(x, lambda scale: log_density(x, scale), 1.0)
        jd.agreement.from_draws(x, log_density, grid=np.linspace(-9, 9, 99))
        jd.misfit.problem(log_density, values, [0], [1]).misfit(np.ones(1))
    assert seen == {"highest"}
