import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal, stats

import jaxdiag as jd
from jaxdiag import Status
from jaxdiag.sensitivity import hyperparameter_gradient, slope, summary_slopes, whiten
from tests.oracles import conjugate, difference

MODEL = (1.0, 2.0, 4.0, 1.5)  # the prior's mean and sd; the datum and its sd
SCORES = stats.norm.ppf([0.05, 0.5, 0.95])


def summaries(mean, sd):
    return np.array([mean, sd, *(mean + sd * SCORES)])


def stacked(result, field):
    """The mean, the sd and the quantiles along one first axis."""
    mean, sd, quantiles = (getattr(part, field) for part in (result.mean, result.sd, result.quantiles))
    return np.concatenate([mean[None], sd[None], quantiles])


def posterior(rng, dtype=np.float64):
    x = rng.normal(*conjugate(*MODEL), (4, 1000))
    terms = np.stack([stats.norm.logpdf(x, *MODEL[:2]), stats.norm.logpdf(x, *MODEL[2:])], axis=-1)
    return x.astype(dtype), terms.astype(dtype)


def true_slopes():
    prior = difference(lambda t: summaries(*conjugate(*MODEL, 2**t, 1)), 0)
    return np.stack([prior, difference(lambda t: summaries(*conjugate(*MODEL, 1, 2**t)), 0)], axis=-1)


def test_slopes_of_the_conjugate_normal(rng, dtype):
    result = summary_slopes(*posterior(rng, dtype))
    assert result.mean.value.dtype == dtype
    assert (abs(stacked(result, "value") - true_slopes()) < 3.5 * stacked(result, "error")).all()
    assert (stacked(result, "error") < 0.08).all()
    assert not stacked(result, "status").any()


@pytest.mark.parametrize("memory", [0.0, 0.7])
@pytest.mark.slow
def test_the_error_is_the_spread_over_repeated_runs(rng, memory):
    z = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(300, 4, 1050)))[..., 50:]
    mean, sd = conjugate(*MODEL)
    x = jnp.array(mean + sd * z)
    result = jax.vmap(summary_slopes, out_axes=-1)(x, jax.scipy.stats.norm.logpdf(x, *MODEL[:2]))
    values, errors = stacked(result, "value"), stacked(result, "error")
    # The sd of 300 runs is itself uncertain by 4%, and their mean by 0.06 errors.
    np.testing.assert_allclose(errors.mean(axis=-1), values.std(axis=-1), rtol=0.15)
    assert (abs(values.mean(axis=-1) - true_slopes()[:, 0]) < 0.25 * errors.mean(axis=-1)).all()


def test_mean_and_sd_are_covariances_for_every_variable_and_term(rng, x64):
    x, terms = rng.gamma(2, size=(2, 200, 3, 2)), rng.normal(size=(2, 200, 4))
    result = summary_slopes(x, terms, probabilities=[0.25])
    centred = x - x.mean(axis=(0, 1))

    def covariance(values):
        return np.log(2) * np.einsum("cdij,cdt->ijt", values, terms - terms.mean(axis=(0, 1))) / 400

    np.testing.assert_allclose(result.mean.value, covariance(centred), rtol=1e-9)
    sd = x.std(axis=(0, 1))
    np.testing.assert_allclose(result.sd.value, covariance(centred**2) / (2 * sd[..., None]), rtol=1e-9)
    np.testing.assert_allclose(result.sd.estimate, sd)
    np.testing.assert_allclose(result.quantiles.estimate, np.quantile(x, [0.25], (0, 1), method="hazen"))


def test_offsets_cost_nothing_even_in_float32_mode(rng):
    x, terms = posterior(rng)
    plain, shifted = summary_slopes(x, terms), summary_slopes(x + 1e9, terms - 1e7)
    np.testing.assert_allclose(stacked(shifted, "value"), stacked(plain, "value"), atol=1e-4)
    assert shifted.mean.estimate == pytest.approx(1e9)


def test_weights_lead_to_another_posterior(rng):
    x, terms = posterior(rng)
    result = summary_slopes(x, 1.5 * terms[..., 0], log_weights=0.5 * terms[..., 0])
    expected = difference(lambda t: summaries(*conjugate(*MODEL, 1.5 * 2**t, 1)), 0)
    assert (abs(stacked(result, "value") - expected) < 3.5 * stacked(result, "error")).all()


def test_bad_variables_and_terms_spoil_only_themselves(rng):
    x, terms = posterior(rng)
    broken = np.where(np.arange(1000) == 3, np.nan, x)
    result = summary_slopes(
        np.stack([x, np.full_like(x, 7), broken, x > 3], axis=-1),
        np.stack([terms[..., 0], 0 * x, broken], axis=-1),
    )
    assert result.mean.status[:, 0].tolist() == [0, Status.CONSTANT, Status.NON_FINITE_DRAWS, 0]
    assert result.mean.status[0].tolist() == [0, 0, Status.NON_FINITE_DENSITY]
    assert (np.isnan(result.mean.value) == (result.mean.status != 0)).all()
    np.testing.assert_allclose(result.mean.estimate, [x.mean(), 7, np.nan, (x > 3).mean()], rtol=1e-4)
    assert result.mean.value[0, 1] == 0
    assert (
        result.quantiles.status[:, 3, 0] == Status.NO_DERIVATIVE
    ).all()  # a yes-or-no variable's only jump


def test_a_quantile_at_a_gap_or_a_point_mass_has_no_slope(rng):
    z = rng.normal(size=(4, 1000))
    x = np.stack([z + 10 * np.sign(z + 0.2), np.where(abs(z) < 0.25, 0, z), np.round(30 * z)], axis=-1)
    status = summary_slopes(x, z).quantiles.status
    assert status.tolist() == [[0, 0, 0], [Status.NO_DERIVATIVE, Status.NO_DERIVATIVE, 0], [0, 0, 0]]


def test_logs_of_weights_work_and_hidden_nans_do_not(rng):
    z = rng.normal(size=(4, 1000))
    result = slope(z / 2, z, statistic=lambda x, w: jax.nn.logsumexp(x + jnp.log(w)))
    assert abs(result.value - np.log(2) / 2) < 3.5 * result.error
    broken = slope(np.where(z > 1, np.nan, z), z, statistic=lambda x, w: w @ (x > 0))
    assert broken.status == Status.NON_FINITE_DRAWS
    assert np.isnan(broken.estimate)


def test_whitening_keeps_a_narrow_direction_in_float32(rng):
    z, e = rng.normal(size=(2, 4, 1000))
    result = whiten(np.float32(np.stack([z, z + 1e-3 * e], axis=-1)))
    assert abs(np.corrcoef(e.ravel(), result.draws[..., 1].ravel())[0, 1]) > 0.999


def test_few_draws_give_no_error(rng):
    x = rng.normal(size=(2, 30))
    result = summary_slopes(x, x, probabilities=()).mean
    assert result.status == Status.FEW_DRAWS
    assert np.isnan(result.error)


def test_many_short_chains_are_batched_whole(rng):
    x = np.repeat(rng.normal(size=(1000, 1)), 4, axis=1)
    # The slope is ln 2 times the variance of 1,000 independent draws; 40 batches fix its error to 11%.
    assert summary_slopes(x, x, probabilities=()).mean.error == pytest.approx(
        np.log(2) * 0.002**0.5, rel=0.35
    )


def test_a_statistic_of_a_pytree(rng, dtype):
    x, terms = posterior(rng, dtype)

    def statistic(draws, weights):
        return jnp.stack([jnp.where(draws["x"] > 3.5, weights, 0).sum(), weights @ draws["twice"]])

    def truth(t):
        mean, sd = conjugate(*MODEL, 2**t, 1)
        return stats.norm.sf(3.5, mean, sd), 2 * mean

    result = jax.jit(slope, static_argnames="statistic")({"x": x, "twice": 2 * x}, terms, statistic=statistic)
    assert not result.status.any()
    assert (
        abs(np.asarray(result.value[:, 0]) - difference(truth, 0)) < 3.5 * np.asarray(result.error[:, 0])
    ).all()
    built_in = summary_slopes(x, terms).mean
    np.testing.assert_allclose(result.error[1], 2 * built_in.error, rtol=1e-3)


def test_a_statistic_that_jumps_is_not_given_a_slope_of_zero(rng):
    def median_and_skew(x, weights):
        order = jnp.argsort(x)
        median = x[order][jnp.searchsorted(jnp.cumsum(weights[order]), 0.5)]
        return jnp.stack([median, weights @ x - median])

    x, terms = posterior(rng)
    result = slope(x, terms[..., 0], statistic=median_and_skew)
    assert (result.status == Status.NO_DERIVATIVE).all()
    assert np.isnan(result.value).all()
    assert slope(100 + x / 100, terms[..., 0], statistic=median_and_skew).status[0] == Status.NO_DERIVATIVE


def test_hyperparameter_gradients_of_the_conjugate_normal(rng, dtype):
    x, _ = posterior(rng, dtype)

    def gradients(hyperparameters):
        def log_prior(given):
            return jax.scipy.stats.norm.logpdf(x, given["mean"], given["sd"][0])

        return hyperparameter_gradient(x, log_prior, hyperparameters, probabilities=(0.05, 0.5, 0.95))

    result = jax.jit(gradients)({"mean": 1, "sd": np.array([2], dtype)})
    assert (result["mean"].mean.value.shape, result["sd"].mean.value.shape) == ((), (1,))
    expected = {
        "mean": difference(lambda mean: summaries(*conjugate(mean, *MODEL[1:])), 1),
        "sd": difference(lambda sd: summaries(*conjugate(1, sd, *MODEL[2:])), 2),
    }
    for name, values in expected.items():
        gap = abs(stacked(result[name], "value").ravel() - values)
        assert (gap < 3.5 * stacked(result[name], "error").ravel()).all()


def test_a_bound_that_the_draws_reach_has_no_gradient(rng):
    x = rng.uniform(0, 10, (4, 500))

    def log_prior(ends):
        return jax.scipy.stats.uniform.logpdf(x, ends[0], ends[1] - ends[0])

    result = hyperparameter_gradient(x, log_prior, np.array([-5.0, 10.0])).mean
    assert result.status.tolist() == [0, Status.NO_DERIVATIVE]
    np.testing.assert_array_equal(result.value, [0, np.nan])


def test_gradients_pass_through_a_slope_and_stay_finite_for_a_flat_term(rng, x64):
    x, terms = posterior(rng)

    def total(strength):
        result = summary_slopes(x, strength * terms[..., 0])
        return result.sd.value + result.quantiles.value.sum(), result.mean.error

    assert jax.grad(lambda s: total(s)[0])(2.0) == pytest.approx(total(1.0)[0])  # slopes are linear in it
    assert np.isfinite(jax.grad(lambda s: sum(total(s)))(0.0))


def test_whitening_finds_the_combination_that_the_prior_decides(rng, dtype):
    total, gap = rng.normal(0, 0.1, (4, 1000)), rng.normal(0, 3, (4, 1000))
    a, b = (total + gap) / 2, (total - gap) / 2
    result = whiten(np.stack([a, b, a + b, np.ones_like(a)], axis=-1).astype(dtype))
    assert result.status.tolist() == [0, 0, Status.CONSTANT, Status.CONSTANT]
    np.testing.assert_allclose(
        np.cov(np.reshape(result.draws, (-1, 4)).T, ddof=0), np.diag([1, 1, 0, 0]), atol=1e-4
    )
    assert abs(np.corrcoef(gap.ravel(), result.draws[..., 0].ravel())[0, 1]) > 0.999
    np.testing.assert_allclose(abs(result.loadings[0]), [0.5**0.5, 0.5**0.5, 0, 0], atol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: summary_slopes(x, x, probabilities=[0, 0.5]), "between 0 and 1"),
        (lambda x: slope({"a": x, "b": x[:1]}, x, statistic=jnp.dot), "same .chain, draw. shape"),
        (lambda x: hyperparameter_gradient(x, lambda s: (s * x).sum(), 1.0), "one value for each draw"),
        (lambda x: hyperparameter_gradient(x, lambda s: x, {}), "at least one"),
        (lambda x: slope(x + 1e9, x, statistic=jnp.dot), "Subtract an offset"),
        (lambda x: hyperparameter_gradient(x + 1e9, lambda s: s * x, 1.0), "Subtract an offset"),
    ],
)
def test_misuse_is_named(rng, call, message):
    with pytest.raises(jd.InputError, match=message):
        call(rng.normal(size=(2, 100)))
