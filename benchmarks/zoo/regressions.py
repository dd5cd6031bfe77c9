"""Models with no group-level prior."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import expit

from benchmarks.zoo.model import CENTRED, half_normal, model, normal, observe


@model("a b sigma", 10, 0.1, "b[0]")
def linear(rng):
    x = rng.normal(size=(100, 3))
    y = 1 + x @ [2, -1, 0] + rng.normal(size=100)

    def function(scale, form):
        observe(dist.Normal(normal("a", 10) + x @ normal("b", scale, 3), half_normal("sigma", 5)), y)

    return function


@model("a b sigma", 1, 12, "b[0]")
def standard_normal_coefficients(rng):
    """The fault is a response in other units."""
    x = rng.normal(size=(300, 6))
    signal, noise = x @ [0.6, -0.4, 0.3, 0, 0, 0.2], 0.7 * rng.normal(size=300)

    def function(unit, form):
        mean = normal("a", 10 * unit) + x @ normal("b", 1, 6)
        observe(dist.Normal(mean, half_normal("sigma", 5 * unit)), unit * (signal + noise))

    return function


@model("a b sigma", 10, 0.1, "b[0]")
def coefficients_scaled_by_sigma(rng):
    x = rng.normal(size=(200, 4))
    y = x @ [1.5, -1, 0.5, 0] + rng.normal(size=200)

    def function(scale, form):
        sigma = half_normal("sigma", 10)
        observe(dist.Normal(normal("a", 10) + x @ normal("b", scale * sigma, 4), sigma), y)

    return function


@model("mu sigma", 50, 5, "sigma", bound=True)
def uniform_sd(rng):
    y = rng.normal(3, 10.6, 60)

    def function(cap, form):
        observe(dist.Normal(normal("mu", 100), numpyro.sample("sigma", dist.Uniform(0, cap))), y)

    return function


@model("a b sigma", -10, 0, "b", bound=True)
def constrained_slope(rng):
    x = rng.normal(size=80)
    y = 1 - 0.8 * x + rng.normal(size=80)

    def function(low, form):
        b = numpyro.sample("b", dist.TruncatedNormal(0, 5, low=low))
        observe(dist.Normal(normal("a", 10) + b * x, half_normal("sigma", 5)), y)

    return function


@model("a b", 5, 0.2, "b[0]")
def logistic(rng):
    x = rng.normal(size=(300, 4))
    y = rng.binomial(1, expit(-0.5 + x @ [1.5, -1, 0, 0.5]))

    def function(scale, form):
        b = numpyro.sample("b", dist.StudentT(7, 0, scale).expand([4]))
        observe(dist.Bernoulli(logits=normal("a", 5) + x @ b), y)

    return function


@model("a b", 5, 0.1, "a")
def poisson(rng):
    x = rng.normal(size=(120, 2))
    y = rng.poisson(np.exp(1.5 + x @ [0.4, -0.3]))

    def function(scale, form):
        b = numpyro.sample("b", dist.Normal(0, 2).expand([2]).to_event(1))
        observe(dist.Poisson(jnp.exp(normal("a", scale) + x @ b)), y)

    return function


@model("a b shape", 0.1, 15, "shape")
def negative_binomial(rng):
    x = rng.normal(size=200)
    y = rng.poisson(np.exp(2 + 0.5 * x) * rng.gamma(3, 1 / 3, 200))

    def function(rate, form):
        shape = numpyro.sample("shape", dist.Exponential(rate))
        observe(dist.NegativeBinomial2(jnp.exp(normal("a", 5) + normal("b", 2) * x), shape), y)

    return function


@model("cuts b", 5, 0.2, "cuts[2]")
def ordinal(rng):
    x = rng.normal(size=250)
    y = np.searchsorted([-1.5, 0, 2], x + rng.logistic(size=250))

    def function(scale, form):
        steps = dist.Normal(0, scale).expand([3])
        cuts = numpyro.sample("cuts", dist.TransformedDistribution(steps, dist.transforms.OrderedTransform()))
        observe(dist.OrderedLogistic(normal("b", 3) * x, cuts), y)

    return function


def _two_clusters(rng):
    return np.where(rng.random(200) < 0.25, -3, 3) + rng.normal(size=200)


def _mixture_parameters(concentration):
    weights = numpyro.sample("weights", dist.Dirichlet(concentration * jnp.ones(2)))
    low = numpyro.sample("low", dist.TruncatedNormal(0, 10, high=0))
    return weights, jnp.stack([low, half_normal("high", 10)]), half_normal("sigma", 5)


@model("weights low high sigma", 1.5, 100, "weights[0]", forms=(CENTRED, "enumerated"))
def mixture(rng):
    y = _two_clusters(rng)

    def function(concentration, form):
        weights, means, sigma = _mixture_parameters(concentration)
        with numpyro.plate("row", len(y)):
            if form == CENTRED:
                observe(dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(means, sigma)), y)
            else:
                label = numpyro.sample("label", dist.Categorical(weights), infer={"enumerate": "parallel"})
                observe(dist.Normal(means[label], sigma), y)

    return function
