"""Models with exchangeable group effects."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit

from benchmarks.zoo.model import BOTH, CENTRED, effects, half_normal, model, normal, observe, spread


@model("mu tau sigma", 10, 0.15, "tau", forms=BOTH[::-1])
def varying_intercepts(rng):
    group = np.repeat(np.arange(8), 50)
    y = 2 + spread(rng, 8, 1)[group] + 2 * rng.normal(size=400)

    def function(scale, form):
        a = effects("a", normal("mu", 20), half_normal("tau", scale), 8, form)
        observe(dist.Normal(a[group], half_normal("sigma", 10)), y)

    return function


@model("mu tau sigma", 20, 1, "tau", forms=BOTH[::-1], bound=True)
def capped_group_sd(rng):
    group = np.repeat(np.arange(15), 6)
    y = spread(rng, 15, 3)[group] + 2 * rng.normal(size=90)

    def function(cap, form):
        u = effects("u", 0, numpyro.sample("tau", dist.Uniform(0, cap)), 15, form)
        observe(dist.Normal(normal("mu", 20) + u[group], half_normal("sigma", 10)), y)

    return function


@model("mu b tau sigma", 5, 0.1, "b", forms=BOTH[:1])
def groups_that_do_not_differ(rng):
    group, x = np.repeat(np.arange(20), 10), rng.normal(size=200)
    y = 1 + x + rng.normal(size=200)

    def function(scale, form):
        u = effects("u", 0, half_normal("tau", 2), 20, form)
        observe(dist.Normal(normal("mu", 10) + normal("b", scale) * x + u[group], half_normal("sigma", 5)), y)

    return function


@model("beta tau corr sigma", 10, 0.2, "beta[0]", forms=BOTH[::-1])
def correlated_slopes(rng):
    group, x = np.repeat(np.arange(40), 8), rng.normal(size=320)
    y = 1.5 + spread(rng, 40, 1)[group] + (0.5 + spread(rng, 40, 0.8)[group]) * x + rng.normal(size=320)

    def function(scale, form):
        corr = numpyro.sample("corr", dist.LKJCholesky(2, 1.5))
        factor = half_normal("tau", 5, 2)[:, None] * corr
        if form == CENTRED:
            u = numpyro.sample("u", dist.MultivariateNormal(jnp.zeros(2), scale_tril=factor).expand([40]))
        else:
            u = numpyro.deterministic("u", normal("z", 1, 40, 2) @ factor.T)
        own = normal("beta", scale, 2) + u
        observe(dist.Normal(own[group, 0] + own[group, 1] * x, half_normal("sigma", 5)), y)

    return function


@model("a b sd_subject sd_item", 0.2, 25, "sd_subject", forms=BOTH)
def crossed_logistic(rng):
    subject, item = np.divmod(np.arange(600), 20)
    x = rng.normal(size=600)
    y = rng.binomial(1, expit(0.5 * x + spread(rng, 30, 1.4)[subject] + spread(rng, 20, 1.2)[item]))

    def function(rate, form):
        u = effects("subject", 0, numpyro.sample("sd_subject", dist.Exponential(rate)), 30, form)
        v = effects("item", 0, numpyro.sample("sd_item", dist.Exponential(0.2)), 20, form)
        observe(dist.Bernoulli(logits=normal("a", 5) + normal("b", 3) * x + u[subject] + v[item]), y)

    return function


@model("mu log_tau", 5, 0.05, "mu", forms=BOTH)
def meta_analysis(rng):
    errors = rng.uniform(0.1, 0.4, 25)
    y = 0.5 + spread(rng, 25, 0.5) + errors * rng.normal(size=25)

    def function(scale, form):
        theta = effects("theta", normal("mu", scale), jnp.exp(normal("log_tau", 3)), 25, form)
        observe(dist.Normal(theta, errors), y)

    return function


@model("mean count", 1, 60, "mean")
def beta_binomial(rng):
    trials = rng.integers(15, 60, 50)
    y = rng.binomial(trials, rng.beta(1.5, 7, 50))

    def function(weight, form):
        mean = numpyro.sample("mean", dist.Beta(weight, weight))
        count = numpyro.sample("count", dist.HalfNormal(50))
        p = numpyro.sample("p", dist.Beta(mean * count, (1 - mean) * count).expand([50]))
        observe(dist.Binomial(trials, p), y)

    return function


@model("mu tau sigma", 10, 0.15, "tau", forms=BOTH[::-1])
def zero_sum_effects(rng):
    group = np.repeat(np.arange(12), 15)
    y = 3 + spread(rng, 12, 1.2)[group] + rng.normal(size=180)

    def function(scale, form):
        tau = half_normal("tau", scale)
        if form == CENTRED:
            u = numpyro.sample("u", dist.ZeroSumNormal(tau, (12,)))
        else:
            u = numpyro.deterministic("u", tau * numpyro.sample("z", dist.ZeroSumNormal(1.0, (12,))))
        observe(dist.Normal(normal("mu", 20) + u[group], half_normal("sigma", 5)), y)

    return function


@model("mu a sigma", 20, 0.1, "a[0]")
def effects_with_a_fixed_sd(rng):
    group = np.repeat(np.arange(6), 30)
    y = np.array([3, 1, 0.5, 1.5, -1, 1])[group] + rng.normal(size=180)

    def function(sd, form):
        a = normal("a", sd, 6, loc=normal("mu", 200))
        observe(dist.Normal(a[group], half_normal("sigma", 5)), y)

    return function


@model("a precision", 0.01, 30, "precision", forms=BOTH[::-1])
def overdispersed_counts(rng):
    y = rng.poisson(np.exp(2 + spread(rng, 100, 0.6)))

    def function(rate, form):
        sd = numpyro.sample("precision", dist.Gamma(1, rate)) ** -0.5
        observe(dist.Poisson(jnp.exp(effects("u", normal("a", 10), sd, 100, form))), y)

    return function
