import jax.numpy as jnp
import numpy as np
import pytest

from jaxdiag import Status
from jaxdiag.sensitivity import finite_step, power_scaling, weighted_distance
from tests import oracles
from tests.fits import SHAPE


@pytest.fixture
def x(rng):
    return rng.normal(size=SHAPE)


@pytest.mark.parametrize("wrap", [np.float64, jnp.asarray], ids=["numpy", "jax"])
def test_each_bad_variable_has_its_own_status(x, dtype, wrap):
    draws = np.stack([x] * 7, axis=-1)
    draws[..., 1], draws[..., 2] = 0, 1 + np.finfo(wrap(x).dtype).eps * np.sign(x)
    draws[1, 5, 3:6], draws[..., 6] = [np.nan, np.inf, -np.inf], np.inf
    result = power_scaling(wrap(draws), wrap(-(x**2)))
    assert list(result.status) == [0] + [Status.CONSTANT] * 2 + [Status.NON_FINITE_DRAWS] * 4
    assert np.isnan([result.value[1:], result.noise[1:]]).all()
    assert result.value[0] == pytest.approx(oracles.closed_form(x, -(x**2)), rel=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("draw", [0, 7])
def test_a_bad_term_spoils_only_itself(x, dtype, bad, draw):
    terms = np.stack([-(x**2)] * 2, axis=-1)
    terms[0, draw, 1] = bad
    result = power_scaling(x, terms)
    assert list(result.status) == [0, Status.NON_FINITE_DENSITY]
    assert np.isnan(result.value).tolist() == [False, True]


@pytest.mark.parametrize("bad", [np.nan, np.inf, "all zero"])
def test_bad_weights(x, bad):
    log_weights = np.full(SHAPE, -np.inf) if bad == "all zero" else np.where(x == x.max(), bad, 0)
    for result in (power_scaling(x, x, log_weights=log_weights), weighted_distance(x, log_weights)):
        assert result.status == Status.BAD_WEIGHTS
        assert np.isnan(result.value)


@pytest.mark.parametrize("padding", [0, np.nan, np.inf])
def test_padding_of_no_weight_is_ignored(x, dtype, padding):
    kept = np.arange(1000) >= 700
    draws, term = np.where(kept, x + 1e9, padding), np.where(kept, -(x**2) - 1e7, padding)
    result = power_scaling(draws, term, log_weights=np.where(kept, np.zeros(SHAPE), -np.inf))
    assert result.value == pytest.approx(oracles.closed_form(x[:, kept], -(x[:, kept] ** 2)), rel=1e-5)


def test_a_flat_term_gives_exactly_zero(x, dtype):
    flat = jnp.full(SHAPE, -2.302585, dtype)
    result = power_scaling(x, flat)
    assert (result.value, result.noise, result.status) == (0, 0, 0)
    assert finite_step(x, flat, alpha=1.01).distance == 0


@pytest.mark.parametrize("scale", [1e-3, 1e-6])
def test_float32_has_no_floor_under_a_weak_prior(x, scale):
    x, term = np.float32(x), np.float32(-scale * (x - 1) ** 2)
    expected = oracles.closed_form(x, term)
    assert power_scaling(x, term).value == pytest.approx(expected, rel=1e-4, abs=0)
    # Smoothing the tail moves the finite difference by up to a few percent.
    assert finite_step(x, term, alpha=1.01).distance / np.log2(1.01) == pytest.approx(expected, rel=0.03)


def test_numpy_offsets_are_removed_before_any_downcast(x, dtype):
    result = power_scaling(x + 1e9, -(x**2) - 1e7, log_weights=np.full(SHAPE, 1e8) + x / 2)
    assert result.status == 0
    # Adding 1e9 rounds the draws to 1e-7.
    assert result.value == pytest.approx(oracles.closed_form(x, -(x**2), np.exp(x / 2)), rel=1e-5)


@pytest.mark.parametrize("strength", [1, 0.01])  # the second rounds to a constant
def test_float32_near_minus_ten_million_has_lost_its_precision(x, dtype, strength):
    result = power_scaling(x, np.float32(-strength * x**2 - 1e7))
    assert result.status == Status.LOST_PRECISION
    assert np.isnan(result.value)


def test_float32_near_minus_a_hundred_thousand_is_still_usable(x):
    result = power_scaling(x, np.float32(-(x**2) - 1e5))
    assert result.value == pytest.approx(oracles.closed_form(x, -(x**2)), rel=1e-3)


@pytest.mark.parametrize(
    "discretise",
    [
        lambda x: x > 0.5,
        lambda x: np.uint8(np.clip(128 + 60 * x, 0, 255)),
        lambda x: np.int8(np.clip(60 * x, -128, 127)),
        lambda x: np.int32(3 * x) + 2**30,
        lambda x: np.int64(3 * x) + 2**40,
        np.float16,
    ],
    ids=["bool", "uint8", "int8", "large int32", "large int64", "float16"],
)
def test_other_dtypes(x, dtype, discretise):
    draws = discretise(x)
    value = power_scaling(draws, dtype(-((x - 1) ** 2))).value
    assert value == pytest.approx(oracles.closed_form(draws, -((x - 1) ** 2)), rel=1e-4)


def test_few_draws_have_a_value_but_no_noise(x):
    few = power_scaling(x[:1, :99], x[:1, :99])
    concentrated = power_scaling(x, x, log_weights=5 * x)
    for result in (few, concentrated):
        assert result.status == Status.FEW_DRAWS
        assert result.value > 0
        assert np.isnan(result.noise)
    assert power_scaling(x[:1, :100], x[:1, :100], log_weights=np.zeros((1, 100))).status == 0
