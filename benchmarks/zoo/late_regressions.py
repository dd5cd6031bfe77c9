"""Held-out models without group effects, on synthetic data, written after the rules were fixed."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit

from benchmarks.zoo.model import CENTRED, half_normal, model, normal, observe, spread


@model("a b", 5, 0.3, "b[0, 1]", late=True)
def multinomial_logit(rng):
    """The first of three choices is the reference. The fault is a prior that expects small effects."""
    x = rng.normal(size=(300, 2))
    utility = np.array([0, 0.4, -0.3]) + x @ np.array([[0, 0.6, 1.6], [0, -0.8, 0.3]])
    y = np.argmax(utility + rng.gumbel(size=(300, 3)), axis=1)

    def function(scale, form):
        a = numpyro.sample("a", dist.Normal(0, 5).expand([2]).to_event(1))
        b = numpyro.sample("b", dist.Normal(0, scale).expand([2, 2]).to_event(2))
        numpyro.deterministic("odds_ratio", jnp.exp(b))
        with numpyro.plate("person", len(y)):
            observe(dist.Categorical(logits=jnp.pad(a + x @ b, ((0, 0), (1, 0)))), y)

    return function


@model("a b phi", 0.01, 1, "phi", late=True)
def beta_regression(rng):
    """The fault is a unit-rate prior on a precision that is far above one."""
    x = rng.normal(size=(150, 2))
    share = expit(-0.4 + x @ [0.6, -0.3])
    y = rng.beta(30 * share, 30 * (1 - share))

    def function(rate, form):
        with numpyro.plate("predictor", 2):
            b = numpyro.sample("b", dist.Normal(0, 2.5))
        mean = 1 / (1 + jnp.exp(-normal("a", 5) - x @ b))
        phi = numpyro.sample("phi", dist.Gamma(1, rate))
        with numpyro.plate("row", len(y)):
            observe(dist.BetaProportion(mean, phi), y)

    return function


@model("variance a b", 1000, 4, "b[0]", late=True)
def zellner_regression(rng):
    """A conjugate g-prior with correlated predictors. The fault is too small a g."""
    x = rng.multivariate_normal(np.zeros(3), 0.6 * np.eye(3) + 0.4, 400)
    x -= x.mean(0)
    y = 3 + x @ [1.5, -0.7, 0.4] + 1.2 * rng.normal(size=400)

    def function(g, form):
        variance = numpyro.sample("variance", dist.InverseGamma(1, 2))
        sigma = numpyro.deterministic("sigma", jnp.sqrt(variance))
        a = normal("a", 100)
        b = numpyro.sample("b", dist.MultivariateNormal(0, precision_matrix=x.T @ x / (g * variance)))
        observe(dist.Normal(a + x @ b, sigma), y)

    return function


@model("a b log_sd log_sd_slope", 2, 0.08, "log_sd_slope", late=True)
def heteroscedastic_regression(rng):
    """The fault is a prior that expects a nearly constant spread."""
    x = rng.normal(size=160)
    y = 2 + 1.2 * x + np.exp(-0.2 + 0.5 * x) * rng.normal(size=160)

    def function(scale, form):
        mean = normal("a", 10) + normal("b", 10) * x
        log_sd, slope = normal("log_sd", 3), normal("log_sd_slope", scale)
        numpyro.deterministic("sd_ratio", jnp.exp(slope))
        numpyro.sample("y", dist.Normal(mean, jnp.exp(log_sd + slope * x)).to_event(1), obs=y)

    return function


@model("means sds factor", 1, 25, "correlation[1, 0]", late=True)
def correlated_scores(rng):
    """A multivariate normal. The fault is an LKJ prior that expects nearly independent scores."""
    correlation = np.array([[1, 0.7, 0.3], [0.7, 1, 0.1], [0.3, 0.1, 1]])
    y = np.array([5, 3, -1]) + np.array([2, 1, 1.5]) * rng.multivariate_normal(np.zeros(3), correlation, 150)

    def function(concentration, form):
        with numpyro.plate("score", 3):
            means = numpyro.sample("means", dist.Normal(0, 20))
            sds = numpyro.sample("sds", dist.HalfCauchy(5))
        factor = numpyro.sample("factor", dist.LKJCholesky(3, concentration))
        numpyro.deterministic("correlation", factor @ factor.T)
        with numpyro.plate("pupil", len(y)):
            observe(dist.MultivariateNormal(means, scale_tril=sds[:, None] * factor), y)

    return function


@model("level slopes knot precision", 9, 5.5, "knot", bound=True, late=True)
def broken_stick(rng):
    """A trend whose slope changes once. The fault is a window for the change that ends too early."""
    years = np.linspace(0, 10, 120)
    y = 2 + 0.2 * years + 1.2 * np.maximum(years - 6, 0) + 0.6 * rng.normal(size=120)

    def function(latest, form):
        knot = numpyro.sample("knot", dist.Uniform(1, latest))
        level, slopes = normal("level", 20), normal("slopes", 5, 2)
        precision = numpyro.sample("precision", dist.Gamma(1, 0.01))
        numpyro.deterministic("change", slopes[1] - slopes[0])
        mean = level + jnp.where(years < knot, slopes[0], slopes[1]) * (years - knot)
        observe(dist.Normal(mean, precision**-0.5), y)

    return function


@model("vmax km cv", 50, 3.5, "km", bound=True, late=True)
def michaelis_menten(rng):
    """Enzyme kinetics with proportional errors. The fault is a cap on the half-saturation constant."""
    substrate = np.repeat([0.5, 1, 2, 4, 8, 16, 32], 8)
    y = 12 * substrate / (4 + substrate) * np.exp(0.15 * rng.normal(size=56))

    def function(cap, form):
        vmax = numpyro.sample("vmax", dist.LogNormal(2, 2))
        km = numpyro.sample("km", dist.Uniform(0, cap))
        cv = numpyro.sample("cv", dist.Exponential(1))
        numpyro.deterministic("efficiency", vmax / km)
        with numpyro.plate("assay", len(y)):
            observe(dist.LogNormal(jnp.log(vmax * substrate / (km + substrate)), cv), y)

    return function


@model("a b detection", 1, 60, "detection", forms=(CENTRED, "enumerated"), late=True)
def site_occupancy(rng):
    """Five visits to each site. The fault is a prior that expects a species to be easy to detect."""
    forest = rng.normal(size=200)
    y = rng.binomial(5, 0.4 * rng.binomial(1, expit(0.2 + forest)))

    def function(successes, form):
        psi = 1 / (1 + jnp.exp(-normal("a", 5) - normal("b", 5) * forest))
        detection = numpyro.sample("detection", dist.Beta(successes, 1))
        numpyro.deterministic("mean_occupancy", psi.mean())
        with numpyro.plate("site", len(y)):
            if form == CENTRED:
                observe(dist.ZeroInflatedDistribution(dist.Binomial(5, detection), gate=1 - psi), y)
            else:
                occupied = numpyro.sample("occupied", dist.Bernoulli(psi), infer={"enumerate": "parallel"})
                observe(dist.Binomial(5, jnp.where(occupied, detection, 1e-9)), y)

    return function


@model("rate_a rate_b", 20, 3000, "lift", late=True)
def conversion_experiment(rng):
    """An A/B test. The fault is a prior from past traffic that outweighs the experiment."""
    visitors = np.array([1500, 1500])
    conversions = np.array([72, 98]) + rng.integers(-6, 7, 2)

    def function(past_visitors, form):
        prior = dist.Beta(0.05 * past_visitors, 0.95 * past_visitors)
        rate_a, rate_b = numpyro.sample("rate_a", prior), numpyro.sample("rate_b", prior)
        numpyro.deterministic("lift", rate_b / rate_a - 1)
        numpyro.sample("y_a", dist.Binomial(visitors[0], rate_a), obs=conversions[0])
        numpyro.sample("y_b", dist.Binomial(visitors[1], rate_b), obs=conversions[1])

    return function


@model("mean_x sd_x a b sigma", 20, 0.5, "mean_x", late=True)
def missing_covariate(rng):
    """A fifth of a predictor is imputed. The fault is a prior for its mean as if it had been centred."""
    x, treated = 4 + spread(rng, 150, 1.5), np.arange(150) % 2
    y = 1 + 0.7 * x - 0.8 * treated + rng.normal(size=150)
    missing = rng.choice(150, 30, replace=False)
    recorded = x.copy()
    recorded[missing] = np.nan

    def function(scale, form):
        population = dist.Normal(normal("mean_x", scale), half_normal("sd_x", 5))
        imputed = numpyro.sample("imputed", population.expand([30]).mask(False))
        filled = jnp.asarray(recorded).at[missing].set(imputed)
        a, b, sigma = normal("a", 10), normal("b", 5, 2), half_normal("sigma", 5)
        with numpyro.plate("patient", len(y)):
            numpyro.sample("x", population, obs=filled)
            observe(dist.Normal(a + b[0] * filled + b[1] * treated, sigma), y)

    return function
