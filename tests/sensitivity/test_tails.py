"""A point that is called reliable is right within its errors, against closed forms."""

import jax
import numpy as np
import pytest

import jaxdiag as jd
from jaxdiag import Status

ALPHAS = np.array([0.5, 2 / 3, 0.8, 1, 1.25, 2])
UNRELIABLE = int(Status.HIGH_PARETO_K | Status.FEW_DRAWS | Status.STRAINED_WEIGHTS)
RUNS = 150


def exponential(rng):
    x = rng.exponential(size=(4, 1000))
    return x, -x, 1 / ALPHAS, 1 / ALPHAS


def lognormal(rng):
    y, variance = rng.normal(size=(4, 1000)), 1 / ALPHAS
    mean = np.exp(variance * (1.5 - ALPHAS))
    return np.exp(y), -y - y**2 / 2, mean, mean * np.expm1(variance) ** 0.5


def normal(rng):
    x = rng.normal(size=(4, 1000))
    return x, -(x**2) / 2, 0, ALPHAS**-0.5


@pytest.mark.parametrize(
    ("prior", "mostly_reliable_from"), [(exponential, 0.8), (lognormal, 1.25), (normal, 0.6)]
)
def test_at_most_one_reliable_point_in_ten_is_off_by_three_errors(rng, prior, mostly_reliable_from):
    reliable, off = np.zeros((2, RUNS, 2, len(ALPHAS)), bool)
    for run in range(RUNS):
        x, density, mean, sd = prior(rng)
        found = jax.device_get(jd.sensitivity.power_sequence(x, density, alphas=ALPHAS).posterior)
        reliable[run] = np.array([found.mean_status, found.sd_status]) & UNRELIABLE == 0
        off[run] = abs(found.mean - mean) > 3 * found.mean_error, abs(found.sd - sd) > 3 * found.sd_error
    assert ((off & reliable).sum(axis=0) <= reliable.sum(axis=0) / 10).all()
    assert (reliable.all(axis=1).mean(axis=0)[mostly_reliable_from <= ALPHAS] > 0.7).all()


def test_a_mean_may_be_reliable_where_the_sd_is_not():
    x, density, *_ = exponential(np.random.default_rng(1))
    report = jd.report.power_sequence({"posterior": {"x": x}, "log_prior": {"x": density}}, alphas=[2 / 3])
    row = report.table.iloc[0]
    assert row[["mean_reliable", "sd_reliable", "reliable"]].tolist() == [True, False, False]
    assert report.points["reliable"].tolist() == [False, True]


def test_a_rare_category_is_no_heavy_tail(rng):
    x = rng.normal(size=(4, 1000))
    found = jd.sensitivity.power_sequence(x > 2, -(x**2) / 2, alphas=[0.8, 1, 1.25]).posterior
    assert not (found.status & UNRELIABLE).any()
