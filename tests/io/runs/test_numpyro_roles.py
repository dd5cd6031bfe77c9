"""Which sites of a live model are group-level, and models whose discrete sites are summed out."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

import jaxdiag as jd
from benchmarks.zoo.model import half_normal, normal, observe
from tests.samplers import sample

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(24, 6)), RNG.normal(size=24)


def wandering(model):
    """Euler's identity holds at any values, so a short run will do."""
    mcmc = MCMC(NUTS(model, max_tree_depth=5), num_warmup=100, num_samples=200, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return mcmc


def horseshoe(sigma):
    tau, slab, local = half_normal("tau", sigma), half_normal("slab", 1), half_normal("local", 1, 6)
    return normal("z", 1, 6) * tau * local * (slab / (slab + (tau * local) ** 2)) ** 0.5


def fixed_slab(sigma):
    sd = half_normal("tau", 3) * half_normal("local", 1, 6)
    return normal("z", 1, 6) * sd / jnp.hypot(1, 10 * sd)


def correlated(sigma):
    factor = half_normal("tau", 1, 2)[:, None] * numpyro.sample("corr", dist.LKJCholesky(2))
    return (factor @ normal("z", 1, 2, 3)).ravel()


def two_parts(sigma):
    share = numpyro.sample("share", dist.Beta(2, 2))
    walk = numpyro.sample("walk", dist.GaussianRandomWalk(1.0, 6))
    return half_normal("tau", 1) * (share**0.5 * normal("z", 1, 6) + (1 - share) ** 0.5 * walk)


def missing(sigma):
    mean, sd = normal("mean", 1), half_normal("sd", 1)
    numpyro.sample("seen", dist.Normal(mean, sd), obs=Y)
    return normal("gaps", sd, 6, loc=mean)


def beside_blanks(sigma):
    numpyro.sample("blanks", dist.Normal(0, sigma), obs=Y)
    return normal("b", sigma / 10, 6)


def with_a_prediction(sigma):
    normal("new", sigma, 3)
    return normal("b", 1, 6)


EFFECTS = {
    "coefficients": (lambda sigma: normal("b", 1, 6), set()),
    "times the residual sd": (lambda sigma: normal("b", sigma / 10, 6), set()),
    "offsets times the residual sd": (lambda sigma: sigma * normal("z", 1, 6), set()),
    "a fixed sd": (lambda sigma: normal("b", 0.1, 6, loc=normal("mean", 1)), set()),
    "a log scale": (lambda sigma: jnp.exp(normal("log_tau", 1)) * normal("z", 1, 6), {"z"}),
    "zero sum": (lambda sigma: numpyro.sample("u", dist.ZeroSumNormal(half_normal("tau", 1), (6,))), {"u"}),
    "horseshoe": (horseshoe, {"z", "local"}),
    "a fixed slab": (fixed_slab, {"z", "local"}),
    "gains": (lambda sigma: normal("level", 1) * normal("gain", 0.02, 6, loc=1), set()),
    "beside blanks": (beside_blanks, set()),
    "a prediction": (with_a_prediction, {"new"}),
    "correlated": (correlated, {"z"}),
    "two parts": (two_parts, {"z", "walk"}),
    "missing": (missing, {"gaps"}),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_group_level_sites(name):
    effects, expected = EFFECTS[name]

    def model():
        sigma = half_normal("sigma", 1)
        observe(dist.Normal(normal("a", 1) + X @ effects(sigma), sigma), Y)

    terms = jd.io.from_numpyro(wandering(model)).log_prior
    assert {n for n, term in terms.data_vars.items() if term.attrs["role"] == "hierarchical"} == expected


@pytest.mark.parametrize("centred", [True, False])
def test_a_total_sd_with_a_share_for_the_groups(centred):
    def model():
        total, share = half_normal("total", 1), numpyro.sample("share", dist.Beta(2, 2))
        sd = total * share**0.5
        u = normal("u", sd, 6) if centred else sd * normal("u", 1, 6)
        observe(dist.Normal(X @ u, total * (1 - share) ** 0.5), Y)

    assert jd.io.from_numpyro(wandering(model)).log_prior["u"].attrs["role"] == "hierarchical"


def test_a_model_with_no_reverse_gradient_is_judged_from_its_draws():
    def model():
        u = half_normal("tau", 5) * normal("z", 1, 6)
        doubled = jax.lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, 2 * s[1]), (0, u))[1]
        observe(dist.Normal(doubled), 3 * Y[:6])

    report = jd.report.sensitivity(sample(NUTS(model, forward_mode_differentiation=True)))
    assert (report.prior.hierarchical, report.prior.marked) == (["z"], [])


def test_data_with_imputed_values_are_likelihood():
    def model():
        gaps = numpyro.sample("gaps", dist.Normal().expand([2]).mask(False))
        x = jnp.concatenate([gaps, X[2:, 0]])
        numpyro.sample("x", dist.Normal(normal("mean", 1)), obs=x)
        observe(dist.Normal(normal("b", 1) * x), Y)

    assert list(jd.io.from_numpyro(wandering(model)).log_likelihood) == ["x", "y"]


def test_a_factor_for_censored_rows_is_likelihood():
    def model():
        rows = dist.Normal(normal("mu", 1), half_normal("sigma", 1))
        observe(rows, Y[Y < 1])
        numpyro.factor("censored", jnp.log1p(-rows.cdf(np.ones((Y >= 1).sum()))))

    assert list(jd.io.from_numpyro(wandering(model)).log_likelihood) == ["y", "censored"]


def enumerated(distribution, name="label"):
    return numpyro.sample(name, distribution, infer={"enumerate": "parallel"})


def test_an_enumerated_mixture_goes_through_every_report():
    y = np.concatenate([Y, Y[:8] + 4])

    def model():
        shift = normal("shift", 1)
        with numpyro.plate("row", len(y)):
            observe(dist.Normal(numpyro.deterministic("mean", shift * enumerated(dist.Bernoulli(0.25)))), y)

    def log_likelihood(shift):
        parts = np.log(0.75) + stats.norm.logpdf(y), np.log(0.25) + stats.norm.logpdf(y, shift[..., None])
        return np.logaddexp(*parts).sum(axis=-1)

    def mean(scale):
        grid = np.linspace(-2, 8, 2000)
        return special.softmax(log_likelihood(grid) + stats.norm.logpdf(grid, 0, scale)) @ grid

    mcmc = sample(NUTS(model))
    fit = jd.io.from_numpyro(mcmc)
    np.testing.assert_allclose(fit.log_likelihood["y"], log_likelihood(fit.posterior["shift"].values), 1e-5)
    assert jd.check(mcmc).sensitivity.table["verdict"].to_dict() == {"shift": "conflict"}
    row = jd.report.hyperparameters(mcmc, "shift.scale").table.loc[("shift", "mean", "shift.scale")]
    assert abs(row["slope"] - (mean(1.001) - mean(0.999)) / 0.002) < 3.5 * row["error"]


def test_a_hidden_markov_model_gives_the_forward_algorithms_likelihood():
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])

    def model():
        shift = normal("shift", 1)

        def step(state, y):
            state = enumerated(dist.Categorical(jnp.asarray(moves)[state]))
            observe(dist.Normal(shift * state), y)
            return state, None

        scan(step, 0, Y)

    fit = jd.io.from_numpyro(wandering(model))
    forward = np.array([1.0, 0])
    for y in Y:
        forward = forward @ moves * stats.norm.pdf(y, [0, fit.posterior["shift"][0, -1]])
    assert fit.log_likelihood["y"][0, -1] == pytest.approx(np.log(forward.sum()), rel=1e-5)


def test_a_spike_and_slab_is_a_prior():
    def model():
        b = numpyro.sample("b", dist.Normal(0, jnp.where(enumerated(dist.Bernoulli(0.5), "kept"), 3, 0.3)))
        numpyro.sample("y", dist.Normal(b), obs=1.0)

    fit = jd.io.from_numpyro(wandering(model))
    b = fit.posterior["b"].values
    assert {name: term.attrs["role"] for name, term in fit.log_prior.items()} == {"b+kept": "prior"}
    expected = np.log(stats.norm.pdf(b, 0, 3) / 2 + stats.norm.pdf(b, 0, 0.3) / 2)
    np.testing.assert_allclose(fit.log_prior["b+kept"], expected, atol=1e-5)
    np.testing.assert_allclose(fit.log_likelihood["y"], stats.norm.logpdf(1, b), atol=1e-5)
