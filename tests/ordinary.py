"""Exact draws from ordinary models of synthetic data, saved as PyMC does: with lp, and with no marks."""

import numpy as np
from scipy import stats

from tests.fits import SHAPE

norm = stats.norm.logpdf


def from_grid(rng, grid, log_density):
    cumulative = np.cumsum(np.exp(log_density - log_density.max()))
    return np.interp(rng.random(SHAPE), (cumulative - cumulative[0]) / np.ptp(cumulative), grid)


def saved(posterior, log_prior, log_likelihood, unsaved=0.0):
    """``unsaved`` is what else the sampler's density held, such as Jacobians."""
    terms = (
        term.reshape(*SHAPE, -1).sum(axis=-1) for term in (*log_prior.values(), *log_likelihood.values())
    )
    groups = {"posterior": posterior, "log_prior": log_prior, "log_likelihood": log_likelihood}
    return groups | {"sample_stats": {"lp": sum(terms) + unsaved}}


def group_means(rng, means, errors, tau_prior, mu_sd=20.0):
    """Of theta ~ Normal(mu, tau) and means ~ Normal(theta, errors): tau by quadrature, then the rest."""

    def given(tau):
        weights = 1 / (tau[..., None] ** 2 + errors**2)
        precision = weights.sum(axis=-1) + mu_sd**-2
        return weights, precision, (weights * means).sum(axis=-1) / precision

    grid = np.linspace(1e-6, min(tau_prior.ppf(1), 40 * np.std(means)), 40_000)
    weights, precision, centre = given(grid)
    evidence = (np.log(weights) - weights * means**2).sum(axis=-1) + precision * centre**2 - np.log(precision)
    tau = from_grid(rng, grid, evidence / 2 + tau_prior.logpdf(grid))
    _, precision, centre = given(tau)
    mu = rng.normal(centre, precision**-0.5)
    variance = 1 / (tau[..., None] ** -2 + errors**-2)
    theta = rng.normal(variance * (mu[..., None] / tau[..., None] ** 2 + means / errors**2), variance**0.5)
    return mu, tau, theta


def hierarchy(draws, means, errors, tau_prior, form, mu_sd=20.0):
    """One posterior, written ``centred``, ``non-centred``, ``offsets alone`` or with a ``log scale``."""
    mu, tau, theta = draws
    z = (theta - mu[..., None]) / tau[..., None]
    posterior, prior = {"mu": mu, "tau": tau}, {"mu": norm(mu, 0, mu_sd), "tau": tau_prior.logpdf(tau)}
    jacobian = np.log(tau) + (np.log(cap - tau) if (cap := tau_prior.ppf(1)) < np.inf else 0)
    if form == "log scale":
        posterior, jacobian = {"mu": mu, "log_tau": np.log(tau)}, 0
        prior["log_tau"] = prior.pop("tau") + np.log(tau)
    if form == "centred":
        prior["theta"] = norm(theta, mu[..., None], tau[..., None])
    else:
        posterior["z"], prior["z"] = z, norm(z)
    if form in ("centred", "non-centred"):
        posterior["theta"] = theta
    return saved(posterior, prior, {"y": norm(means, theta, errors)}, jacobian)


def regression(rng, x, y, prior_sds, *, times_sigma=False):
    """sigma, the coefficients and the log likelihood, where sigma ~ HalfNormal(50)."""
    values, vectors = np.linalg.eigh((x * prior_sds).T @ (x * prior_sds))
    projected = vectors.T @ (x * prior_sds).T @ y

    def ridge(sigma):
        return np.ones_like(sigma)[..., None] if times_sigma else sigma[..., None] ** 2

    grid = np.geomspace(0.02, 300, 40_000)
    squares = y @ y - (projected**2 / (values + ridge(grid))).sum(axis=-1)
    evidence = (
        -len(y) * np.log(grid) - np.log1p(values / ridge(grid)).sum(axis=-1) / 2 - squares / grid**2 / 2
    )
    sigma = from_grid(rng, grid, evidence + norm(grid, 0, 50) + np.log(grid))
    rotated = rng.normal(
        projected / (values + ridge(sigma)), sigma[..., None] / (values + ridge(sigma)) ** 0.5
    )
    b = rotated @ vectors.T * prior_sds
    return sigma, b, norm(y, b @ x.T, sigma[..., None])
