"""Shrinkage priors, and effects in time or space."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from benchmarks.zoo.model import BOTH, CENTRED, half_normal, model, normal, observe


@model("a tau sigma", 10, 0.1, "a", forms=BOTH[:1])
def horseshoe(rng):
    x = rng.normal(size=(80, 20))
    y = 2 + x[:, :3] @ [1.5, -1, 1] + rng.normal(size=80)

    def function(scale, form):
        local = numpyro.sample("local", dist.HalfCauchy(1).expand([20]))
        b = numpyro.deterministic("b", normal("z", 1, 20) * local * numpyro.sample("tau", dist.HalfCauchy(1)))
        observe(dist.Normal(normal("a", scale) + x @ b, half_normal("sigma", 5)), y)

    return function


@model("a tau sigma", 5, 0.02, "tau", forms=BOTH[::-1])
def lasso(rng):
    x = rng.normal(size=(100, 15))
    y = x @ rng.laplace(0, 0.6, 15) + rng.normal(size=100)

    def function(scale, form):
        tau = half_normal("tau", scale)
        if form == CENTRED:
            b = numpyro.sample("b", dist.Laplace(0, tau).expand([15]))
        else:
            b = numpyro.deterministic("b", tau * numpyro.sample("z", dist.Laplace().expand([15])))
        observe(dist.Normal(normal("a", 10) + x @ b, half_normal("sigma", 5)), y)

    return function


@model("step sigma", 5, 0.04, "step", forms=BOTH[::-1])
def random_walk(rng):
    time = np.repeat(np.arange(50), 2)
    y = np.cumsum(0.7 * rng.normal(size=50))[time] + 0.8 * rng.normal(size=100)

    def function(scale, form):
        step = half_normal("step", scale)
        if form == CENTRED:
            level = numpyro.sample("level", dist.GaussianRandomWalk(step, 50))
        else:
            level = numpyro.deterministic("level", step * jnp.cumsum(normal("z", 1, 50)))
        observe(dist.Normal(level[time], half_normal("sigma", 5)), y)

    return function


@model("amplitude length sigma", 10, 0.15, "amplitude", forms=BOTH[::-1])
def gaussian_process(rng):
    distance = np.sqrt(3) * abs(np.subtract.outer(*[np.linspace(0, 30, 30)] * 2))
    place = np.repeat(np.arange(30), 2)

    def covariance(amplitude, length):
        return amplitude**2 * (1 + distance / length) * jnp.exp(-distance / length) + 1e-4 * np.eye(30)

    y = (np.linalg.cholesky(covariance(1.5, 2)) @ rng.normal(size=30))[place] + 0.6 * rng.normal(size=60)

    def function(scale, form):
        factor = jnp.linalg.cholesky(covariance(half_normal("amplitude", scale), half_normal("length", 20)))
        if form == CENTRED:
            f = numpyro.sample("f", dist.MultivariateNormal(jnp.zeros(30), scale_tril=factor))
        else:
            f = numpyro.deterministic("f", factor @ normal("z", 1, 30))
        observe(dist.Normal(f[place], half_normal("sigma", 5)), y)

    return function
