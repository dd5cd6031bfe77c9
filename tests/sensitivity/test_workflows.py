"""Kernels inside a user's own transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import jaxdiag as jd
from jaxdiag.sensitivity import pareto_smooth, power_scaling, summary_slopes
from tests import oracles
from tests.oracles import conjugate, difference

DATUM = 2.0  # with an sd of 1, under a normal prior about 0
SCORES = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)[None]


@pytest.mark.slow
def test_sampler_and_diagnostics_under_one_jit_for_many_data_sets():
    pytest.importorskip("blackjax")
    pytest.importorskip("numpyro")
    from tests.samplers import blackjax_chains

    def fit_and_check(key, y):
        def log_density(x):
            return -(x**2) / 2 - (x - y) ** 2 / 2

        x, _ = blackjax_chains(key, log_density, y / 2, step_size=0.7, scales=[0.7], draws=500)
        slopes = summary_slopes(x, -(x**2) / 2, probabilities=())
        return jd.convergence.rhat(x).value, power_scaling(x, -(x**2) / 2), slopes.mean

    data = jnp.linspace(0, 6, 32)
    rhat, sensitivity, mean = jax.jit(jax.vmap(fit_and_check))(jax.random.split(jax.random.key(0), 32), data)
    assert (rhat < 1.02).all()
    assert not sensitivity.status.any()
    assert np.corrcoef(data, sensitivity.value)[0, 1] > 0.98  # the conflict grows with the datum
    errors = (mean.value + np.log(2) * data / 4) / mean.error  # the mean is y / (1 + α)
    assert abs(errors).max() < 4
    assert 0.6 < errors.std() < 1.5


def refit(scale):
    """The exact posterior, as evenly spaced quantiles, so that refits differ by no noise."""
    mean, sd = conjugate(0, scale, DATUM, 1)
    return mean + sd * SCORES


def refitted_sensitivity(log_scale):
    x = refit(np.exp(log_scale))
    return oracles.closed_form(x, -((x / np.exp(log_scale)) ** 2) / 2)


def reweighted_sensitivity(log_scale, x, fitted_scale):
    def log_prior(scale):
        return -((x / scale) ** 2) / 2

    log_weights = log_prior(jnp.exp(log_scale)) - log_prior(fitted_scale)
    result = power_scaling(x, log_prior(jnp.exp(log_scale)), log_weights=log_weights)
    return result.value, pareto_smooth(jax.lax.stop_gradient(log_weights)).pareto_k


def test_the_gradient_is_that_of_refits(x64):
    x = refit(2.0)
    gradient = jax.grad(lambda t: reweighted_sensitivity(t, x, 2.0)[0])(np.log(2.0))
    assert gradient == pytest.approx(difference(refitted_sensitivity, np.log(2.0)), rel=0.01)

    # The gap is all in the distance's denominator, the reach of the draws past their mean: a refit moves
    # the furthest draw, and weights cannot. Without that factor the two agree to the grid's accuracy.
    def with_ends_held(t):
        mean, _ = conjugate(0, np.exp(t), DATUM, 1)
        side = np.min  # the larger of the two directions here
        return refitted_sensitivity(t) * np.sqrt(abs(side(refit(np.exp(t))) - mean) / abs(side(x) - mean))

    assert gradient == pytest.approx(difference(with_ends_held, np.log(2.0)), rel=0.003)
    unweighted = jax.grad(lambda t: power_scaling(x, -((x / jnp.exp(t)) ** 2) / 2).value)(np.log(2.0))
    assert abs(unweighted / gradient - 1) > 0.2


@pytest.mark.slow
def test_tuning_a_prior_scale_with_optax():
    @jax.jit
    def step(log_scale, state, x, fitted_scale):
        def loss(log_scale):
            value, k = reweighted_sensitivity(log_scale, x, fitted_scale)
            return jnp.log(value / 0.04) ** 2, k

        gradient, k = jax.grad(loss, has_aux=True)(log_scale)
        update, state = optimiser.update(gradient, state)
        return optax.apply_updates(log_scale, update), state, k

    optimiser, log_scale, fits = optax.sgd(0.02), jnp.log(0.8), [0.8]
    state = optimiser.init(log_scale)
    for _ in range(150):
        moved, new_state, k = step(log_scale, state, jnp.array(refit(fits[-1])), fits[-1])
        if k > 0.5:  # the draws no longer reach, so sample again here
            fits.append(float(jnp.exp(log_scale)))
        else:
            log_scale, state = moved, new_state
    assert 1 < len(fits) < 10
    assert refitted_sensitivity(float(log_scale)) == pytest.approx(0.04, rel=0.1)


@pytest.mark.parametrize("precision", [0.0, 1e-30])
def test_the_gradient_is_finite_for_a_flat_prior(dtype, precision):
    x = jnp.array(DATUM + SCORES, dtype)

    def sensitivity(precision):
        log_prior = -precision * x**2 / 2
        return power_scaling(x, log_prior, log_weights=pareto_smooth(log_prior).log_weights).value

    assert np.isfinite(jax.grad(sensitivity)(dtype(precision)))
