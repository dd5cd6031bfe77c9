"""The same posterior gets the same verdict, however it is written, from its draws alone."""

import numpy as np
import pytest
from scipy import stats

import jaxdiag as jd
from tests import oracles
from tests.fits import SHAPE
from tests.ordinary import from_grid, group_means, hierarchy, norm, regression, saved
from tests.samplers import EFFECTS, ERRORS

FORMS = ["centred", "non-centred", "offsets alone"]


@pytest.mark.parametrize("seed", range(20))
def test_a_sound_varying_intercept_model_passes(seed):
    rng = np.random.default_rng(seed)
    errors = np.full(8, 50**-0.5)
    model = rng.normal(1, np.hypot(1, errors)), errors, stats.halfnorm(0, 10)
    draws = group_means(rng, *model)
    for form in FORMS:
        report = jd.report.sensitivity(hierarchy(draws, *model, form))
        assert report.ok, form
        assert report.prior.terms == ["mu", "tau"]
        assert report.table.loc["mu", "likelihood"] < 0.05  # low and low


@pytest.mark.parametrize("form", FORMS)
def test_the_eight_schools_read_alike_in_every_form(rng, form):
    model = EFFECTS, ERRORS, stats.halfcauchy(0, 5)
    draws = mu, tau, _ = group_means(rng, *model, mu_sd=5)
    table = jd.report.sensitivity(hierarchy(draws, *model, form, mu_sd=5)).table
    expected = oracles.closed_form(tau, norm(mu, 0, 5) + model[2].logpdf(tau))
    assert table.loc["tau", "prior"] == pytest.approx(expected)
    assert table.loc[["mu", "tau"], "verdict"].tolist() == ["conflict", "weak-likelihood"]


def test_the_shipped_eight_schools_need_no_options():
    report = jd.report.sensitivity(jd.data.EIGHT_SCHOOLS)
    assert (report.prior.hierarchical, report.alternative) == (["theta_decentered"], None)
    assert report.table.loc["tau", "prior"] == pytest.approx(0.189, abs=5e-4)


@pytest.mark.parametrize(("groups", "sd"), [(3, 1), (30, 1), (200, 0)])
@pytest.mark.parametrize("form", ["offsets alone", "log scale"])
def test_offsets_are_found_with_few_groups_many_groups_and_a_log_scale(rng, groups, sd, form):
    errors = np.full(groups, 0.4)
    model = rng.normal(0, np.hypot(sd, errors)), errors, stats.halfnorm(0, 2)
    prior = jd.report.sensitivity(hierarchy(group_means(rng, *model), *model, form)).prior
    assert (prior.settled_terms[2:], prior.unsaved) == ([], None)
    # Groups that do not differ leave too faint a trace to tell a log scale from any other scalar.
    assert prior.unsettled == (["z"] if (form, sd) == ("log scale", 0) else [])


def structured_effects(rng, kind, size):
    """u ~ Normal(0, tau² K) with one density, data ~ Normal(u, 0.3), and tau ~ HalfNormal(10)."""
    steps = np.arange(1, size + 1)
    covariance = {
        "zero sum": np.eye(size) - 1 / size,
        "walk": np.minimum.outer(steps, steps),
        "multivariate": 0.5 + 0.5 * np.eye(size),
    }[kind]
    values, vectors = np.linalg.eigh(covariance)
    values, vectors = values[values > 1e-9], vectors[:, values > 1e-9]
    y, grid = rng.normal(0, (values + 0.09) ** 0.5), np.linspace(1e-3, 10, 20_000)
    evidence = norm(y, 0, (grid[:, None] ** 2 * values + 0.09) ** 0.5).sum(axis=-1)
    tau = from_grid(rng, grid, evidence + norm(grid, 0, 10))
    variance = 1 / (1 / (tau[..., None] ** 2 * values) + 1 / 0.09)
    u = rng.normal(variance * y / 0.09, variance**0.5)
    return tau, u @ vectors.T, norm(u, 0, tau[..., None] * values**0.5).sum(axis=-1), norm(y, u, 0.3)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize(("kind", "size"), [("zero sum", 10), ("walk", 50), ("multivariate", 12)])
def test_effects_with_one_density_are_group_level(rng, kind, size, centred):
    tau, u, density, likelihood = structured_effects(rng, kind, size)
    if not centred:
        u, density = u / tau[..., None], density + likelihood.shape[-1] * np.log(tau)
    fit = saved({"tau": tau, "u": u}, {"tau": norm(tau, 0, 10), "u": density}, {"y": likelihood}, np.log(tau))
    report = jd.report.sensitivity(fit)
    assert (report.prior.hierarchical, report.ok) == (["u"], True)


def coefficients(rng, sd, *, unit=1.0, times_sigma=False, form="plain"):
    x = rng.normal(size=(100, 4))
    y = x @ [2, -1, 1, 0] + rng.normal(size=100)
    sigma, b, likelihood = regression(rng, unit * x, y, np.full(4, sd), times_sigma=times_sigma)
    scale = sd * sigma[..., None] if times_sigma else sd
    posterior, prior = {"sigma": sigma, "b": b}, {"sigma": norm(sigma, 0, 50), "b": norm(b, 0, scale)}
    if form == "one density":
        prior["b"] = prior["b"].sum(axis=-1)
    if form == "non-centred":
        posterior["z"], prior = b / scale, {"sigma": prior["sigma"], "z": norm(b / scale)}
    return jd.report.sensitivity(saved(posterior, prior, {"y": likelihood}, np.log(sigma)))


@pytest.mark.parametrize("form", ["plain", "one density", "non-centred"])
def test_a_tight_prior_times_the_residual_sd_is_scaled_and_flagged(rng, form):
    report = coefficients(rng, 0.1, times_sigma=True, form=form)
    assert (report.prior.hierarchical, report.prior.unsettled) == ([], [])
    assert report.table.loc["b[0]", "verdict"] == "conflict"
    assert ("scaling them moves those too: b" in str(report)) == (form != "non-centred")


def test_a_wide_prior_times_the_residual_sd_is_scaled_and_passes(rng):
    report = coefficients(rng, 10, times_sigma=True)
    assert report.prior.conditional == ["b"]
    assert (report.table.filter(like="b[", axis=0)["verdict"] == "ok").all()


@pytest.mark.parametrize(("unit", "verdict"), [(1, "ok"), (0.001, "weak-likelihood")])
def test_standard_normal_coefficients_are_scaled_however_little_the_data_say(rng, unit, verdict):
    report = coefficients(rng, 1, unit=unit)
    assert (report.prior.terms, report.alternative) == (["sigma", "b"], None)
    assert report.table.loc["b[1]", "verdict"] == verdict


def test_an_intercept_in_large_units_is_not_taken_for_a_log_scale(rng):
    a, b = rng.normal(500, 30, SHAPE), rng.normal(size=(*SHAPE, 20))
    fit = saved({"a": a, "b": b}, {"a": norm(a, 0, 1e5), "b": norm(b)}, {"y": norm(500, a, 30)})
    assert jd.report.sensitivity(fit).table.loc["b[0]", "verdict"] == "weak-likelihood"


def test_a_fixed_sd_about_a_learned_mean_is_scaled(rng):
    y = np.array([3.0, -3, 0, 1, -1])
    mu = rng.normal(0, (0.1 / 5) ** 0.5, SHAPE)  # flat, with theta's sd 0.1 and the data's 0.3
    theta = rng.normal(0.9 * mu[..., None] + 0.1 * y, 0.009**0.5)
    prior = {"mu": 0 * mu, "theta": norm(theta, mu[..., None], 0.1)}
    report = jd.report.sensitivity(saved({"mu": mu, "theta": theta}, prior, {"y": norm(y, theta, 0.3)}))
    assert (report.prior.conditional, report.table.loc["theta[0]", "verdict"]) == (["theta"], "conflict")


def test_missing_values_are_not_a_prior(rng):
    y = rng.normal(size=100)
    sigma, b, likelihood = regression(rng, np.ones((100, 1)), y, np.array([50.0]))
    missing = rng.normal(b, sigma[..., None], (*SHAPE, 10))
    prior = {
        "mu": norm(b[..., 0], 0, 50),
        "sigma": norm(sigma, 0, 50),
        "gaps": norm(missing, b, sigma[..., None]),
    }
    fit = saved({"mu": b[..., 0], "sigma": sigma, "gaps": missing}, prior, {"y": likelihood}, np.log(sigma))
    report = jd.report.sensitivity(fit)
    assert (report.prior.hierarchical, report.ok) == (["gaps"], True)


def test_what_the_draws_cannot_settle_is_judged_both_ways(rng):
    """With no data on z or tau, the draws are the same whether or not the model multiplies them."""
    x, tau, z = rng.normal(1, 1, SHAPE), abs(rng.normal(size=SHAPE)), rng.normal(size=(*SHAPE, 5))
    prior = {"x": norm(x, 0, 100), "tau": norm(tau), "z": norm(z)}
    fit = saved({"x": x, "tau": tau, "z": z}, prior, {"y": norm(1, x)}, np.log(tau))
    report = jd.report.sensitivity(fit)
    assert report.prior.unsettled == ["z"]
    assert report.table["verdict"].tolist() == ["ok", "weak-likelihood", *["inconclusive"] * 5]
    without = jd.report.sensitivity(fit, prior=["x", "tau"])
    np.testing.assert_allclose(report.alternative.table["prior"], without.table["prior"])
    assert "jd.report.sensitivity(data, prior=['x', 'tau'])" in str(report)
    assert jd.report.sensitivity(fit, prior=list(prior)).table.loc["z[0]", "verdict"] == "weak-likelihood"


def test_a_tight_laplace_prior_about_one_times_the_residual_sd_is_flagged(rng):
    """Four means, each of 50 data with mean 4 and sd 1, stay above 1, where their prior is a shift."""
    grid = np.linspace(0.5, 8, 20_000)
    sigma = from_grid(rng, grid, -200 * np.log(grid) - 100 / grid**2 - 4 * 20 * 3 / grid)
    b = rng.normal(4 - 20 * sigma[..., None] / 50, sigma[..., None] / 50**0.5, (*SHAPE, 4))
    prior = {"sigma": 0 * sigma, "b": stats.laplace.logpdf(b, 1, sigma[..., None] / 20)}
    report = jd.report.sensitivity({"posterior": {"sigma": sigma, "b": b}, "log_prior": prior})
    assert (report.prior.conditional, report.ok) == (["b"], False)


@pytest.mark.parametrize("dropped", ["z", "tau"])
def test_a_fit_that_was_trimmed_is_not_flagged_for_its_offsets(rng, dropped):
    model = rng.normal(0, 1, 10), np.full(10, 0.2), stats.halfnorm(0, 10)
    fit = hierarchy(group_means(rng, *model), *model, "offsets alone")
    del fit["posterior"][dropped], fit["sample_stats"]
    report = jd.report.sensitivity(fit)
    assert report.prior.unsettled == ["z"]
    assert report.table["verdict"].isin(["ok", "inconclusive"]).all()


def test_a_correlations_factor_is_top_level(rng):
    rho, sigma = np.tanh(rng.normal(0.5, 0.1, SHAPE)), rng.lognormal(0, 0.1, SHAPE)
    factor = np.stack([1 + 0 * rho, 0 * rho, rho, (1 - rho**2) ** 0.5], axis=-1).reshape(*SHAPE, 2, 2)
    prior = {"sigma": norm(sigma, 0, 9), "factor": 24 * np.log(1 - rho**2)}
    report = jd.report.sensitivity({"posterior": {"sigma": sigma, "factor": factor}, "log_prior": prior})
    assert (report.prior.terms, report.alternative) == (["sigma", "factor"], None)
