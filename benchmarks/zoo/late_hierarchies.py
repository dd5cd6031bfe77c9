"""Multilevel and latent-structure models on synthetic data, written after the rules were fixed."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.reparam import LocScaleReparam
from scipy.special import expit

from benchmarks.zoo.model import BOTH, CENTRED, effects, half_normal, model, normal, observe, spread


@model("intercept uranium floor sd_county sigma", 5, 0.15, "uranium", forms=BOTH, late=True)
def radon_with_uranium(rng):
    """Counties of unequal size. The fault is too tight a prior on the county-level coefficient."""
    county = np.repeat(np.arange(40), rng.integers(3, 15, 40))
    log_uranium, upstairs = spread(rng, 40, 0.5), rng.binomial(1, 0.25, len(county))
    levels = 1.5 + 0.7 * log_uranium + spread(rng, 40, 0.45)
    y = levels[county] - 0.65 * upstairs + 0.7 * rng.normal(size=len(county))

    def function(scale, form):
        expected = normal("intercept", 10) + normal("uranium", scale) * log_uranium
        sd_county = numpyro.sample("sd_county", dist.HalfCauchy(2.5))
        config = {} if form == CENTRED else {"level": LocScaleReparam(0)}
        with numpyro.plate("county", 40), numpyro.handlers.reparam(config=config):
            level = numpyro.sample("level", dist.Normal(expected, sd_county))
        floor, sigma = normal("floor", 5), numpyro.sample("sigma", dist.HalfCauchy(2.5))
        with numpyro.plate("house", len(y)):
            observe(dist.Normal(level[county] + floor * upstairs, sigma), y)

    return function


@model("intercept slope sd_intercept sd_slope sigma", 0.02, 2, "sd_slope", forms=BOTH[::-1], late=True)
def reaction_times(rng):
    """Uncorrelated varying intercepts and slopes. The fault is a scale prior that ignores the units, ms."""
    subject, day = np.divmod(np.arange(200), 10)
    day = day - 4.5
    y = 300 + spread(rng, 20, 35)[subject] + (10 + spread(rng, 20, 7)[subject]) * day
    y += 25 * rng.normal(size=200)

    def function(rate, form):
        intercept, slope = normal("intercept", 200, loc=250), normal("slope", 50)
        sd_intercept = numpyro.sample("sd_intercept", dist.Exponential(0.01))
        sd_slope = numpyro.sample("sd_slope", dist.Exponential(rate))
        with numpyro.plate("subject", 20):
            if form == CENTRED:
                a = numpyro.sample("a", dist.Normal(intercept, sd_intercept))
                b = numpyro.sample("b", dist.Normal(slope, sd_slope))
            else:
                a = intercept + sd_intercept * numpyro.sample("a_raw", dist.Normal())
                b = slope + sd_slope * numpyro.sample("b_raw", dist.Normal())
        observe(dist.Normal(a[subject] + b[subject] * day, half_normal("sigma", 100)), y)

    return function


@model("log_rate b sd_hospital", 10, 0.7, "log_rate", forms=BOTH[::-1], late=True)
def ward_infections(rng):
    """Poisson counts with patient-days as offset. The fault is a prior that expects one case a day."""
    hospital, x = np.repeat(np.arange(24), 6), rng.normal(size=(144, 2))
    days = rng.uniform(300, 2000, 144)
    y = rng.poisson(days * np.exp(-5.5 + x @ [0.3, -0.15] + spread(rng, 24, 0.55)[hospital]))

    def function(scale, form):
        b = numpyro.sample("b", dist.Normal(0, 2.5).expand([2]).to_event(1))
        sd = numpyro.sample("sd_hospital", dist.FoldedDistribution(dist.StudentT(3, 0, 2.5)))
        own = effects("hospital", normal("log_rate", scale), sd, 24, form)
        with numpyro.plate("ward", len(y)):
            observe(dist.Poisson(jnp.exp(np.log(days) + own[hospital] + x @ b)), y)

    return function


@model("intercept male sd_age sd_education sd_region", 3, 0.08, "sd_region", forms=BOTH, late=True)
def poststratified_poll(rng):
    """Support by age, education, region and sex. The fault is a prior that expects regions to be alike."""
    sizes = {"age": 6, "education": 6, "region": 8}
    *indices, sex = np.indices((*sizes.values(), 2)).reshape(4, -1)
    levels = dict(zip(sizes, indices, strict=True))
    logits = -0.2 + 0.3 * (sex - 0.5)
    for (name, size), sd in zip(sizes.items(), (0.3, 0.25, 0.55), strict=True):
        logits += spread(rng, size, sd)[levels[name]]
    asked = 1 + rng.poisson(3, len(sex))
    y, census = rng.binomial(asked, expit(logits)), rng.dirichlet(np.full(len(sex), 5))

    def function(scale, form):
        eta = normal("intercept", 5) + normal("male", 2.5) * (sex - 0.5)
        for name, size in sizes.items():
            sd = half_normal(f"sd_{name}", scale if name == "region" else 3)
            eta += effects(name, 0, sd, size, form)[levels[name]]
        numpyro.deterministic("support", census @ (1 / (1 + jnp.exp(-eta))))
        with numpyro.plate("cell", len(y)):
            observe(dist.Binomial(asked, logits=eta), y)

    return function


@model("difficulty sd_ability", 10, 2, "difficulty[9]", forms=BOTH, bound=True, late=True)
def rasch(rng):
    """Item difficulties have a flat prior. The fault is a range that the hardest item lies outside."""
    hardness = np.append(np.linspace(-1.3, 1.3, 9), 2.7)
    y = rng.binomial(1, expit(spread(rng, 80, 1.3)[:, None] - hardness))

    def function(limit, form):
        sd = numpyro.sample("sd_ability", dist.LogNormal(0, 1.5))
        people, items = numpyro.plate("person", 80, dim=-2), numpyro.plate("item", 10, dim=-1)
        config = {} if form == CENTRED else {"ability": LocScaleReparam(0)}
        with people, numpyro.handlers.reparam(config=config):
            ability = numpyro.sample("ability", dist.Normal(0, sd))
        with items:
            difficulty = numpyro.sample("difficulty", dist.Uniform(-limit, limit))
        with people, items:
            observe(dist.Bernoulli(logits=ability - difficulty), y)

    return function


@model("level growth sd_month sigma", 0.5, 0.008, "growth", forms=BOTH[::-1], late=True)
def monthly_sales(rng):
    """A trend and month effects in log sales. The fault is a growth prior taken from a hopeful plan."""
    month, years = np.arange(72) % 12, (np.arange(72) - 35.5) / 12
    season = 0.2 * np.sin(np.pi * np.arange(12) / 6) + spread(rng, 12, 0.08)
    y = np.exp(5 + 0.04 * years + season[month] + 0.1 * rng.normal(size=72))

    def function(scale, form):
        level, growth = normal("level", 5, loc=4), normal("growth", scale, loc=0.08)
        sd = half_normal("sd_month", 1)
        if form == CENTRED:
            seasonal = numpyro.sample("seasonal", dist.Normal(jnp.zeros(12), sd).to_event(1))
        else:
            seasonal = sd * numpyro.sample("seasonal_raw", dist.Normal(jnp.zeros(12), 1).to_event(1))
        numpyro.deterministic("percent_a_year", 100 * jnp.expm1(growth))
        sigma = numpyro.sample("sigma", dist.Exponential(1))
        observe(dist.LogNormal(level + growth * years + seasonal[month], sigma), y)

    return function


@model("mu tau typical_sd shape", 1, 8, "shape", forms=BOTH[::-1], late=True)
def laboratory_precisions(rng):
    """Each laboratory has its own bias and residual sd. The fault is a prior that expects equal sds."""
    lab = np.repeat(np.arange(25), 10)
    y = 10 + spread(rng, 25, 0.7)[lab] + np.exp(spread(rng, 25, 0.55))[lab] * rng.normal(size=250)

    def function(weight, form):
        mean = effects("mean", normal("mu", 50), half_normal("tau", 5), 25, form)
        typical = half_normal("typical_sd", 5)
        shape = numpyro.sample("shape", dist.Gamma(weight, 0.1))
        with numpyro.plate("laboratory", 25):
            precision = numpyro.sample("precision", dist.Gamma(shape, shape * typical**2))
            sigma = numpyro.deterministic("sigma", precision**-0.5)
        observe(dist.Normal(mean[lab], sigma[lab]), y)

    return function


@model("a amplitude log_length sigma", 2, 0.1, "log_length", forms=BOTH[:1], late=True)
def hilbert_space_process(rng):
    """A squared exponential kernel in 60 basis functions. The fault is a prior for too long a scale."""
    x, half_width = rng.uniform(-1, 1, 200), 1.3
    frequency = np.pi * np.arange(1, 61) / (2 * half_width)
    basis = np.sin(np.outer(x + half_width, frequency)) / np.sqrt(half_width)
    y = 1 + 0.6 * np.sin(6 * x) + 0.6 * np.cos(13 * x) + 0.5 * np.sin(21 * x) + 0.8 * rng.normal(size=200)

    def function(scale, form):
        amplitude = half_normal("amplitude", 5)
        length = numpyro.deterministic("length", jnp.exp(normal("log_length", scale, loc=-1.9)))
        sd = amplitude * jnp.sqrt(np.sqrt(2 * np.pi) * length) * jnp.exp(-((length * frequency) ** 2) / 4)
        with numpyro.plate("basis", 60):
            weights = sd * numpyro.sample("z", dist.Normal())
        observe(dist.Normal(normal("a", 10) + basis @ weights, half_normal("sigma", 3)), y)

    return function


@model("d tau", 5, 0.3, "tau", forms=BOTH, bound=True, late=True)
def network_meta_analysis(rng):
    """Two-arm trials among five treatments. The fault is a cap on the heterogeneity."""
    pairs = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (1, 3), (2, 4), (3, 4)])
    first, second = np.repeat(pairs, [7, 6, 4, 3, 4, 2, 2, 2], axis=0).T
    truth, errors = np.array([0, -0.3, -0.5, -0.8, 0.2]), rng.uniform(0.12, 0.35, 30)
    y = truth[second] - truth[first] + spread(rng, 30, 0.45) + errors * rng.normal(size=30)

    def function(cap, form):
        d = numpyro.sample("d", dist.Normal(0, 10).expand([4]).to_event(1))
        numpyro.deterministic("odds_ratio", jnp.exp(d))
        effect, tau = jnp.concatenate([jnp.zeros(1), d]), numpyro.sample("tau", dist.Uniform(0, cap))
        delta = effects("delta", effect[second] - effect[first], tau, 30, form)
        with numpyro.plate("trial", 30):
            observe(dist.Normal(delta, errors), y)

    return function
