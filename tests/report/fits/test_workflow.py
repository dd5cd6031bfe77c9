"""Attribution, slopes, targets and finite powers, on fits with known answers."""

import json
from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import jaxdiag as jd
from tests import oracles
from tests.fits import labelled_fit, normal_fit, three_verdicts
from tests.oracles import conjugate, difference


def test_each_cell_is_one_term_alone(rng):
    fit = labelled_fit(rng)
    fit["log_likelihood"].coords["region"] = ("school", ["east", "west", "east"])
    tau, y = fit["posterior"]["tau"].values, fit["log_likelihood"]["y"].values
    report = jd.report.attribution(fit, split="theta", groups={"y": "region"})
    row = report.values.loc["tau"]
    assert list(row["prior"].index) == ["mu", "tau", "theta[Choate]", "theta[Deerfield]", "theta[Andover]"]
    assert list(row["likelihood"].index) == ["y[east]", "y[west]", "z"]
    assert row["prior", "tau"] == pytest.approx(oracles.closed_form(tau, stats.halfcauchy.logpdf(tau)))
    assert row["likelihood", "y[east]"] == pytest.approx(oracles.closed_form(tau, y[..., 0] + y[..., 2]))
    by_labels = jd.report.attribution(fit, groups={"y": [7, 8, 7]})
    assert by_labels.values.loc["tau", ("likelihood", "y[7]")] == pytest.approx(row["likelihood", "y[east]"])
    assert "theta[Choate]†" in str(report)
    rows = json.loads(json.dumps(report.to_dict(), allow_nan=False))["rows"]
    assert rows[9] == {
        "name": "tau",
        "component": "prior",
        "term": "tau",
        "value": row["prior", "tau"],
        "noise": report.noise.loc["tau", ("prior", "tau")],
        "level": "high",
    }


def test_a_large_matrix_shows_its_largest_part(rng):
    x = rng.normal(size=(4, 500, 40))
    fit = {"posterior": {"x": x, "one": 0 * x[..., 0]}, "log_prior": {"x": -(x**2) * (np.arange(40) == 33)}}
    text = str(jd.report.attribution(fit, split="x"))
    assert text.count("x[33]") == 2
    assert "The largest of 41 variables × 40 terms" in text
    assert "Undefined (constant): one" in text


def test_the_report_names_the_term_behind_each_flag(rng):
    fit = three_verdicts(rng)
    table = jd.report.sensitivity(fit).table
    assert table["prior_term"].dropna().to_dict() == {"clash": "clash", "weak": "weak"}
    assert table["likelihood_term"].dropna().to_dict() == {"good": "y_good", "clash": "y_clash"}
    prior = fit["log_prior"]
    stan = fit | {"log_prior": {"lprior": sum(prior.values()), "lprior_a": prior["clash"]}}
    # The part that moves weak was not saved, so only the total can be named.
    assert jd.report.sensitivity(stan).table["prior_term"].dropna().to_dict() == {
        "clash": "lprior_a",
        "weak": "lprior",
    }


def test_the_term_that_is_named_pulls_with_the_total(rng):
    z = rng.normal(size=(4, 1000))

    def behind(**terms):
        report = jd.report.sensitivity({"posterior": {"x": z}, "log_prior": terms})
        return *report.table.loc["x", ["prior_term", "prior_share"]], str(report)

    assert behind(p=0.8 * z, q=0.6 * z, against=-z)[:2] == ("p", pytest.approx(2))
    assert behind(lprior=z, lprior_small=0.3 * z, lprior_none=0 * z)[:2] == ("lprior", pytest.approx(0.7))
    assert "c (40%)" in behind(a=0.3 * z, b=0.3 * z, c=0.4 * z)[2]


@pytest.mark.parametrize(("a", "b"), [((1, -1), (0, -1.5)), ((1, -1), (1, 1.2)), ((2, 0.2), (0, -0.9))])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_share_is_a_projection_in_the_totals_direction(rng, a, b, sign):
    """A term alone may be largest over x while the total is largest over −x."""
    x = np.sort(rng.normal(size=4000))
    terms = {name: -precision * x**2 / 2 - slope * x for name, (precision, slope) in {"a": a, "b": b}.items()}
    curves = {name: np.cumsum(term - term.mean())[:-1] for name, term in terms.items()}
    total, h, p = sum(curves.values()), np.diff(x), np.arange(1, 4000) / 4000
    metric = max((h / mass / (h @ mass) for mass in (p, 1 - p)), key=lambda metric: metric @ total**2)
    shares = {name: metric @ (curve * total) / (metric @ total**2) for name, curve in curves.items()}

    order = rng.permutation(4000).reshape(4, 1000)
    fit = {"posterior": {"x": sign * x[order]}, "log_prior": {n: term[order] for n, term in terms.items()}}
    row = jd.report.sensitivity(fit).table.loc["x"]
    assert row["prior_term"] == max(shares, key=shares.get)
    assert row["prior_share"] == pytest.approx(max(shares.values()), rel=1e-8)


@pytest.mark.parametrize("strength", [0.0, 1.0])
def test_among_many_terms_each_flag_names_its_own(rng, strength):
    """The faint terms are too many for one pass, and change no share by more than their size."""
    x = rng.normal(size=(4, 1000, 150))
    strong = {f"p{at}": -strength * (x[..., at] + 1) ** 2 / 2 for at in (3, 77, 149)}
    faint = {f"q{at}": 1e-9 * x[..., at] for at in range(150)}
    many, few = (
        jd.report.sensitivity({"posterior": {"x": x}, "log_prior": terms}).table
        for terms in (faint | strong, strong)
    )
    named = {f"x[{at}]": f"p{at}" for at in (3, 77, 149) if strength}
    assert many["prior_term"].dropna().to_dict() == named
    np.testing.assert_allclose(many["prior_share"], few["prior_share"], rtol=1e-6)


def test_labelled_draws_and_groups_are_aligned(rng):
    fit = labelled_fit(rng)
    theta = fit["posterior"]["theta"]
    shuffled = theta.stack(sample=["draw", "chain"]).isel(sample=rng.permutation(600))
    derived = jd.report.derive(fit, {"swapped": theta.isel(chain=[1, 0]), "shuffled": shuffled})
    table = jd.report.sensitivity(derived).table["likelihood"]
    assert table[["swapped[Choate]", "shuffled[Choate]"]].tolist() == pytest.approx(
        [table["theta[Choate]"]] * 2
    )

    regions = pd.Series({"Andover": "b", "Choate": "a", "Deerfield": "b"})
    by_index, by_position = (jd.report.attribution(fit, groups={"y": g}) for g in (regions, list("abb")))
    pd.testing.assert_frame_equal(by_index.values, by_position.values)


def test_matching_refuses_a_density_that_the_draws_do_not_fit(rng):
    x = rng.normal(*conjugate(0, 1, 6, 1), (4, 500))
    functions = {"log_prior": lambda x: -(x**2) / 2, "log_likelihood": lambda x: -((x - 6) ** 2) / 2}
    for wrong in (functions["log_likelihood"], lambda x: (x - 3) ** 2):  # a term is missing; a potential
        report = jd.report.power_sequence(jd.io.PytreeRun(x, log_density=wrong, **functions), alphas=[9])
        assert not report.points["matched"].any()
        assert "do not fit the log density" in report.obstacle


def test_slopes_and_a_statistic_of_ones_own(rng):
    def exceeds(draws, weights):
        return weights @ (draws["x"][:, None] > jnp.array([2.0, 3.0]))

    fit = normal_fit(rng, x=(0, 1, 4, 1))
    report = jd.report.slopes(fit, var_names="x", probabilities=[0.975], statistics={"over": exceeds})
    assert list(report.table.index.droplevel("by").unique()) == [
        ("x", "mean"),
        ("x", "sd"),
        ("x", "97.5%"),
        ("over[0]", "value"),
        ("over[1]", "value"),
    ]

    def truth(t):
        mean, sd = conjugate(0, 1, 4, 1, likelihood_power=2**t)
        return mean, sd, stats.norm.ppf(0.975, mean, sd), *stats.norm.sf([2, 3], mean, sd)

    rows = report.table.xs("likelihood", level="by")
    assert (abs(rows["slope"] - difference(truth, 0)) < 3.5 * rows["error"]).all()
    np.testing.assert_allclose(rows["estimate"], truth(0), atol=0.1)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["terms"]["prior"] == ["x"]


def test_derived_quantities_and_saved_predictions(rng):
    fit = labelled_fit(rng)
    derived = jd.report.derive(fit, lambda draw: {"gap": draw["theta"].max() - draw["mu"]})
    gap = (fit["posterior"]["theta"].max("school") - fit["posterior"]["mu"]).values
    top_level = (fit["log_prior"]["mu"] + fit["log_prior"]["tau"]).values
    expected = pytest.approx(oracles.closed_form(gap, top_level))
    assert jd.report.sensitivity(derived).table.loc["gap", "prior"] == expected
    assert "gap" not in fit["posterior"]

    # Other schools than the posterior's, and chains in another order.
    coords = {"chain": [1, 0], "draw": np.arange(300), "school": ["new"]}
    fit["predictions"] = xr.Dataset({"y": (("chain", "draw", "school"), gap[::-1, :, None])}, coords)
    assert jd.check(fit, var_names=["mu", "y[new]"]).sensitivity.table.loc["y[new]", "prior"] == expected


def test_whitening_shows_a_prior_that_no_parameter_shows(rng):
    total, gap = rng.normal(0, 10, (4, 1000)), rng.normal(0, 0.1, (4, 1000))
    fit = {
        "posterior": {"a": (total + gap) / 2, "b": (total - gap) / 2, "sum": total},
        "log_prior": {"gap": -((gap / 0.1) ** 2) / 2},
        "log_likelihood": {"y": -((total / 10) ** 2) / 2},
    }
    verdicts = jd.report.sensitivity(jd.report.whiten(fit)).table["verdict"]
    assert list(verdicts) == ["ok"] * 4 + ["weak-likelihood"]
    assert verdicts.index[-1] in ("whitened[2: 0.71 a − 0.71 b]", "whitened[2: 0.71 b − 0.71 a]")


def test_matching_turns_a_high_k_into_the_closed_form(rng):
    x = rng.normal(*conjugate(0, 1, 6, 1), (4, 1000))
    run = jd.io.PytreeRun(x, log_prior=lambda x: -(x**2) / 2, log_likelihood=lambda x: -((x - 6) ** 2) / 2)
    plain, matched = (jd.report.power_sequence(data, alphas=[0.05, 9]) for data in (run.to_datatree(), run))
    assert (plain.points["pareto_k"].dropna() > 0.7).all()
    assert plain.points["reliable"].tolist() == [False, True, False] * 2
    assert "Moment matching needs the model" in " ".join(str(plain).split())
    assert matched.points["reliable"].all()
    for (_, component, alpha), row in matched.table.iterrows():
        mean, sd = conjugate(0, 1, 6, 1, **{f"{component}_power": alpha})
        assert abs(row["mean"] - mean) < 3.5 * row["mean_error"]
        assert abs(row["sd"] - sd) < 3.5 * row["sd_error"]
    assert json.loads(json.dumps(matched.to_dict(), allow_nan=False))["points"][1]["pareto_k"] is None


def test_draws_with_a_bound_are_not_moved(rng):
    run = jd.io.PytreeRun(
        rng.gamma(2, size=(4, 500)),
        log_prior=lambda x: jnp.where(x > 0, -x, -jnp.inf),
        log_likelihood=jnp.log,
    )
    report = jd.report.power_sequence(run, alphas=[0.01])
    assert not report.points["matched"].any()
    assert "has a bound" in report.obstacle


def test_hyperparameters_of_a_log_prior_function(rng):
    def log_prior(p, location, scale=1.0, size=2):
        return -(((p["x"] - location) / scale) ** 2) / 2

    x = rng.normal(*conjugate(0, 2, 4, 1), (4, 1000, 2))
    run = jd.io.PytreeRun({"x": x}, log_prior=partial(log_prior, location=np.zeros(2), scale=2.0))
    assert "could be named too: location, size" in str(jd.report.hyperparameters(run))
    rows = jd.report.hyperparameters(run, ["scale", "location"]).table.loc[("x[1]", "mean")]
    assert list(rows.index) == ["location[0]", "location[1]", "scale"]
    expected = [0, 0.2, difference(lambda scale: conjugate(0, scale, 4, 1)[0], 2)]
    assert (abs(rows["slope"] - expected) < 3.5 * rows["error"]).all()


def test_names_stay_text_in_a_notebook(rng):
    fit = normal_fit(rng, **{"<script>[bold]\x1b": (0, 1, 4, 1)})
    for make in (jd.check, jd.report.attribution, jd.report.slopes, jd.report.power_sequence):
        page = make(fit)._repr_html_()
        assert "&lt;script&gt;[bold]\\x1b" in page
        assert "<script" not in page


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: jd.report.attribution(fit, split="yy"), "Did you mean 'y'"),
        (lambda fit: jd.report.attribution(fit, groups={"y": [1, 2]}), "one group label for each element"),
        (lambda fit: jd.report.attribution(fit, groups={"y": "schol"}), "Did you mean 'school'"),
        (lambda fit: jd.report.power_sequence(fit, alphas=[0, 1]), "above 0"),
        (lambda fit: jd.report.hyperparameters(fit), "need the model"),
        (lambda fit: jd.report.derive(fit, {"mu": np.zeros(600)}), "already has mu"),
        (lambda fit: jd.report.derive(fit, lambda draw: draw["thetta"]), "Did you mean 'theta'"),
        (lambda fit: jd.report.derive(fit, lambda draw: np.exp(draw["mu"])), "must use jax.numpy"),
        (lambda fit: jd.report.derive(fit, lambda draw: None), "nothing to derive"),
        (lambda fit: jd.report.slopes(fit, statistics={"s": lambda d, w: {"a": w}}), "one array"),
        (lambda fit: jd.report.attribution(fit, groups="y"), "must map a term"),
        (lambda fit: jd.report.attribution(fit, groups={"y": pd.Series(list("abb"), [2, 0, 1])}), "to_numpy"),
        (lambda fit: jd.report.derive(fit, {"new": np.zeros((300, 2))}), "must start with the draws' shape"),
    ],
)
def test_misuse_is_named(rng, call, message):
    with pytest.raises(jd.InputError, match=message):
        call(labelled_fit(rng))
