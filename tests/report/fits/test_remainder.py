"""Terms that the sampler used and the fit lacks, or holds wrongly."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import jaxdiag as jd
from tests import oracles
from tests.fits import SHAPE, save_stan_csv
from tests.ordinary import group_means, hierarchy, norm, regression, saved


def with_potential(rng, sd):
    """mu has a flat saved prior, and a normal one that is not saved."""
    sigma, b, likelihood = regression(rng, np.ones((30, 1)), rng.normal(3, 1, 30), np.array([sd]))
    mu = b[..., 0]
    prior = {"mu": 0 * mu, "sigma": norm(sigma, 0, 50)}
    return saved({"mu": mu, "sigma": sigma}, prior, {"y": likelihood}, np.log(sigma) + norm(mu, 0, sd))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tight_potential_does_not_pass_and_is_named(rng, sign):
    fit = with_potential(rng, 0.5)
    fit["sample_stats"]["lp"] *= sign
    report = jd.report.sensitivity(fit)
    assert report.table.loc["mu", "verdict"] == "inconclusive"
    assert "not saved, such as a PyMC Potential" in " ".join(str(report).split())
    assert report.prior.unsaved[0] == "mu"

    mu = fit["posterior"]["mu"]
    row = jd.report.sensitivity(fit, prior=["mu", "sigma", "unsaved"]).table.loc["mu"]
    # The Potential and sigma's Jacobian are correlated, so a little of one may be taken for the other.
    assert row["prior"] == pytest.approx(oracles.closed_form(mu, norm(mu, 0, 0.5)), rel=0.05)
    assert row["verdict"] == "conflict"
    assert jd.report.sensitivity(fit, likelihood=["y", "unsaved"]).ok
    assert "not scaled: unsaved" in jd.report.sensitivity(fit, prior=["mu", "sigma"]).caveats()[0]


def test_a_weak_potential_changes_nothing(rng):
    assert jd.report.sensitivity(with_potential(rng, 30)).ok


def test_jacobians_are_not_missing_terms(rng):
    x = {
        "capped": rng.uniform(0.5, 4, SHAPE),
        "above": -3 + rng.gamma(1.5, size=SHAPE),
        "share": rng.beta(2, 3, SHAPE),
        "weights": rng.dirichlet([2, 3, 4], SHAPE),
        "cuts": np.sort(rng.normal(size=(*SHAPE, 3))),
        "scales": rng.gamma(2, size=(*SHAPE, 100)),
    }
    gaps = [x["capped"] - 0.5, 4 - x["capped"], x["above"] + 3, x["share"], 1 - x["share"]]
    gaps += [x["weights"].prod(axis=-1), np.diff(x["cuts"]).prod(axis=-1), x["scales"].prod(axis=-1)]
    fit = saved(
        x, {name: 0 * values for name, values in x.items()}, {"y": -(x["share"] ** 2)}, np.log(gaps).sum(0)
    )
    assert jd.report.sensitivity(fit).prior.unsaved is None
    fit["sample_stats"]["lp"] += norm(x["above"], 0, 1)
    assert jd.report.sensitivity(fit).prior.unsaved == ["above"]


def bambi_regression(rng, intercept_sd):
    """Bambi gives the centred intercept a prior, and saves that prior's density at the uncentred one."""
    x = rng.normal(100, 15, 100)
    y = 0.6 * (x - x.mean()) + rng.normal(0, 18, 100) + 6
    sds = np.array([intercept_sd, 3])
    sigma, b, likelihood = regression(rng, np.column_stack([np.ones(100), x - x.mean()]), y, sds)
    centred, slope = b[..., 0], b[..., 1]
    intercept = centred - x.mean() * slope
    posterior = {"Intercept": intercept, "x": slope, "sigma": sigma}
    prior = {"Intercept": norm(centred, 0, intercept_sd), "x": norm(slope, 0, 3), "sigma": norm(sigma, 0, 50)}
    right = saved(
        posterior | {"mu": intercept[..., None] + slope[..., None] * x},
        prior,
        {"y": likelihood},
        np.log(sigma),
    )
    return right | {"log_prior": prior | {"Intercept": norm(intercept, 0, intercept_sd)}}, sum(prior.values())


@pytest.mark.parametrize(("intercept_sd", "verdict"), [(30, "ok"), (2, "conflict")])
def test_a_bambi_regression_is_judged_by_the_prior_that_it_used(rng, intercept_sd, verdict):
    fit, true_prior = bambi_regression(rng, intercept_sd)
    assert (jd.psens(fit)["mu"] > 0.05).mean() > 0.5  # as it was saved
    report = jd.report.sensitivity(fit)
    assert (report.prior.missaved, report.ok) == (["Intercept"], verdict == "ok")
    row = report.table.filter(like="mu[", axis=0).sort_values("prior").iloc[-1]
    expected = oracles.closed_form(fit["posterior"]["mu"][..., int(row.name[3:-1])], true_prior)
    assert (row["verdict"], row["prior"]) == (verdict, pytest.approx(expected, abs=0.005))


@pytest.mark.parametrize("form", ["centred", "non-centred"])
def test_normal_group_level_terms_need_not_be_saved(rng, form):
    model = rng.normal(0, 1, 10), np.full(10, 0.2), stats.halfnorm(0, 10)
    fit = hierarchy(group_means(rng, *model), *model, form)
    fit["log_prior"] = {name: fit["log_prior"][name] for name in ("mu", "tau")}
    report = jd.report.sensitivity(fit)
    assert (report.prior.unsaved, report.ok) == (None, True)


def with_held_out(rng):
    x = rng.normal(2, 0.5**0.5, SHAPE)
    return x, norm(x), norm(4, x), norm(30, x)


def test_held_out_data_are_not_scaled(rng):
    x, prior, train, test = with_held_out(rng)
    fit = saved({"x": x}, {"x": prior}, {"train": train})
    fit["log_likelihood"]["test"] = test
    report = jd.report.sensitivity(fit)
    assert (report.likelihood.terms, report.likelihood.held_out, report.prior.unsaved) == (
        ["train"],
        ["test"],
        None,
    )
    assert report.table.loc["x", "likelihood"] == pytest.approx(oracles.closed_form(x, train))


def test_a_held_out_stan_term_is_not_named_as_the_cause(rng):
    x, prior, train, test = with_held_out(rng)
    fit = {"posterior": {"x": x, "lprior": prior, "log_lik": train, "log_lik_test": test}}
    assert jd.report.sensitivity(fit).table.loc["x", "likelihood_term"] == "log_lik"
    fit["posterior"] |= {"log_lik_a": 0.3 * train + x**3 / 100, "log_lik_b": 0.7 * train - x**3 / 100}
    assert jd.report.sensitivity(fit).table.loc["x", "likelihood_term"] == "log_lik_b"


def test_six_digits_are_refused_after_another_tool_has_converted_them(rng, tmp_path):
    x = rng.normal(size=1000)
    columns = {"x": x, "lprior": norm(x, 0, 9), "log_lik": norm(x) - 2e5}
    read = jd.io.read(save_stan_csv(tmp_path / "fit.csv", columns, digits=6))
    converted = xr.DataTree.from_dict({name: group.to_dataset().drop_attrs() for name, group in read.items()})
    for fit in (read, converted):
        with pytest.raises(jd.InputError, match="6 significant digits"):
            jd.report.sensitivity(fit)


@pytest.mark.parametrize("obstacle", ["no log likelihood", "discrete", "no usable lp"])
def test_a_check_that_could_not_be_made_is_said(rng, obstacle):
    fit = with_potential(rng, 0.5)
    if obstacle == "no log likelihood":
        del fit["log_likelihood"]
    elif obstacle == "discrete":
        fit["posterior"]["k"], fit["log_prior"]["k"] = rng.integers(2, size=SHAPE), np.zeros(SHAPE)
    else:
        fit["sample_stats"]["lp"][0, 0] = np.nan
    report = jd.report.sensitivity(fit)
    assert obstacle in report.prior.unchecked
    assert "Not checked for terms that were not saved" in str(report)
