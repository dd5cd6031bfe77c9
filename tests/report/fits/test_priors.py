import numpy as np
import pytest
from scipy import stats

import jaxdiag as jd
from tests import oracles
from tests.fits import SHAPE, labelled_fit


def prior_of(x, term):
    other = np.cos(np.arange(x.shape[0] * x.shape[1])).reshape(x.shape[:2])
    return jd.report.sensitivity({"posterior": {"x": x}, "log_prior": {"x": term, "other": other}}).prior


def test_hierarchical_terms_are_left_out_and_named(rng):
    fit = labelled_fit(rng)
    report = jd.report.sensitivity(fit)
    top_level = (fit["log_prior"]["mu"] + fit["log_prior"]["tau"]).values
    expected = oracles.closed_form(fit["posterior"]["tau"].values, top_level)
    assert report.table.loc["tau", "prior"] == pytest.approx(expected)
    assert "Prior terms scaled: mu, tau\n  Left out, as hierarchical: theta" in str(report)


def test_terms_that_are_asked_for_are_scaled(rng):
    fit = labelled_fit(rng)
    report = jd.report.sensitivity(fit, prior=["mu", "tau", "theta"])
    assert report.table.loc["tau", "prior"] == pytest.approx(jd.psens(fit)["tau"].item())


def test_a_fit_with_only_hierarchical_terms_says_so(rng):
    fit = labelled_fit(rng)
    report = jd.report.sensitivity(fit | {"log_prior": fit["log_prior"][["theta"]]})
    assert report.prior.terms == ["theta"]
    assert "None of these is a function of its own variable alone" in str(report)


def test_a_term_is_paired_with_its_variable_by_label(rng):
    fit = labelled_fit(rng)
    fit["log_prior"] = (-abs(fit["posterior"] - 9)).isel(school=[2, 0, 1]).transpose("school", ...)
    assert jd.report.sensitivity(fit).prior.settled_terms == ["mu", "tau", "theta"]


@pytest.mark.parametrize(
    "make",
    [
        lambda z: (z, np.zeros_like(z)),
        lambda z: (z, np.log(stats.norm.pdf(z, -1, 0.3) + stats.norm.pdf(z, 1, 0.3))),
        lambda z: (z[:1, :100], np.cos(3 * z[:1, :100])),
        lambda z: (np.round(z), -(np.round(z) ** 2)),
        lambda z: (np.round(10 * z), np.cos(np.round(10 * z) ** 2)),
        lambda z: (x := np.float32(1 + z / 300), np.float32(999) * np.log(x) - 1000 * x + np.float32(1002)),
        lambda z: (x := np.float32(1 + z / 100), np.float32(0.01) * np.log(x) - x / 100 - np.float32(7)),
    ],
    ids=["flat", "mixture", "few draws", "count", "category", "float32 cancellation", "float32 weak"],
)
def test_top_level_priors_of_many_kinds_are_kept(rng, make):
    assert prior_of(*make(rng.normal(size=SHAPE))).terms == ["x", "other"]


def test_rounding_that_is_large_and_off_any_grid_is_not_a_parent(rng):
    x = np.float32(1 + rng.normal(size=SHAPE) / 100)
    inverse_gamma = -10_000 * np.log(x) - 10_000 / x + np.float32(10_000) - np.log(x)
    assert prior_of(x, inverse_gamma + np.float32(0.02) * np.sin(1e7 * x)).terms == ["x", "other"]


@pytest.mark.parametrize("kind", ["nearly known parent", "mostly rejected moves", "discrete", "one bad draw"])
def test_a_dependence_on_a_parent_is_found(rng, kind):
    x, parent = rng.normal(size=(2, *SHAPE))
    if kind == "mostly rejected moves":
        x, parent = (np.repeat(values[:, :50], 20, axis=1) for values in (x, parent))
    x = x > 0 if kind == "discrete" else x
    term = -((x - parent * (0.01 if kind == "nearly known parent" else 1)) ** 2)
    if kind == "one bad draw":
        x[0, 0] = np.nan
    prior = prior_of(x, term)
    assert prior.conditional + prior.unsettled == ["x"]
