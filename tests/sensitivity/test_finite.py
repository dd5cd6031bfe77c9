import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxdiag import InputError, Status
from jaxdiag.sensitivity import finite_step, pareto_smooth, power_scaling, weighted_distance
from tests import oracles
from tests.fits import SHAPE


def arviz_psis(az, log_weights):
    if hasattr(az, "psislw"):
        return az.psislw(log_weights.ravel())
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights.ravel())  # it takes log likelihoods, whose ratios are negated


@pytest.mark.parametrize("scale", [0.01, 1, 3])
def test_smoothing_matches_arviz(az, rng, dtype, scale):
    raw = scale * rng.normal(size=(4, 900))  # 3√S is whole, since ArviZ's versions round it differently
    expected, k = arviz_psis(az, raw)
    result = pareto_smooth(raw)
    tolerance = {np.float32: 1e-3, np.float64: 1e-8}[dtype]
    assert result.pareto_k == pytest.approx(k, abs=tolerance)
    np.testing.assert_allclose(result.weights.ravel(), special.softmax(expected), rtol=tolerance)


@pytest.mark.parametrize("k", [-0.3, 0.3, 1.0])
def test_k_of_a_known_tail(dtype, k):
    weights = stats.genpareto.ppf((np.arange(100_000) + 0.5) / 100_000, k)
    result = pareto_smooth(np.log(weights)[None])
    assert result.pareto_k == pytest.approx(k, abs=0.02)  # shrinking 949 points toward 0.5 moves it by 0.01
    assert result.status == (Status.HIGH_PARETO_K if k > 0.7 else 0)


def test_ties_at_the_cut_stay_out_of_the_tail(rng, x64):
    raw = np.round(rng.normal(size=SHAPE), 1)
    cut = np.sort(raw, axis=None)[-191]
    smoothed = np.asarray(pareto_smooth(raw).log_weights) + raw.max()
    np.testing.assert_allclose(smoothed[raw <= cut], raw[raw <= cut], atol=1e-12)
    assert cut < smoothed[raw > cut].min() < smoothed.max() <= raw.max()


@pytest.mark.parametrize("high", [0, 3, 50, 2000])
def test_flat_and_two_valued_weights_are_left_alone(dtype, high):
    raw = np.where(np.arange(4000) < high, 0.0, -0.5).reshape(SHAPE)
    result = pareto_smooth(raw)
    assert result.status == Status.NO_TAIL
    assert np.isnan(result.pareto_k)
    np.testing.assert_allclose(result.weights, special.softmax(raw), rtol=1e-5)


@pytest.mark.parametrize("spread", ["wide", "one draw"])
def test_weights_that_one_draw_dominates_are_marked(rng, dtype, spread):
    raw = 1e4 * rng.normal(size=SHAPE) if spread == "wide" else np.pad([[50.0]], [(0, 3), (0, 999)])
    result = pareto_smooth(raw)
    assert result.status == Status.HIGH_PARETO_K
    assert result.weights.max() == pytest.approx(1)


@pytest.mark.parametrize("strength", [0.001, 1])
@pytest.mark.parametrize("transform", [np.positive, np.exp, np.round])
def test_distance_matches_its_definition(rng, dtype, strength, transform):
    z = rng.normal(size=SHAPE)
    x, log_weights = transform(z), -strength * (z - 1) ** 2
    expected = oracles.distance(x, log_weights)
    tolerance = {np.float32: 1e-4, np.float64: 1e-7}[dtype]  # the oracle cancels digits at small strengths
    np.testing.assert_allclose(weighted_distance(x, log_weights).value, expected, rtol=tolerance)


def test_distance_with_a_zero_weight_by_hand(dtype):
    # P = 1/2 and Q = 0 give ½ log2(2) over ½.
    assert weighted_distance([[0.0, 1.0]], [[-np.inf, 0.0]]).value == pytest.approx(1, rel=1e-5)


def test_small_steps_approach_the_exact_slope(rng, x64):
    x = rng.normal(size=SHAPE)
    term = -((x - 1) ** 2)
    slope = weighted_distance(x, 1e-7 * term).value / np.log2(1 + 1e-7)
    assert slope == pytest.approx(float(power_scaling(x, term).value), rel=1e-6)


def test_a_sequence_of_powers_marks_the_unreliable_ones(rng, dtype):
    x = rng.normal(size=(*SHAPE, 2)).astype(dtype)
    terms = np.stack([-(x[..., 0] ** 2), -0.01 * x[..., 0] ** 2], axis=-1)
    alphas = jnp.array([0.0, 0.9, 1.0, np.nan], dtype)
    steps = jax.jit(jax.vmap(lambda alpha: finite_step(x, terms, alpha=alpha)))(alphas)
    chex.assert_shape([steps.distance, steps.status], (4, 2, 2))
    assert steps.pareto_k[0, 0] > 0.7 > steps.pareto_k[1, 0]  # in truth 2 and 0.2
    expected = [[Status.HIGH_PARETO_K, 0], [0, 0], [Status.NO_TAIL] * 2, [Status.BAD_WEIGHTS] * 2]
    assert steps.status[:, 0].tolist() == expected
    assert (steps.distance[2] == 0).all()


def test_gradient_in_alpha(rng, dtype):
    x = rng.normal(size=SHAPE)
    terms = np.stack([-((x - 1) ** 2), np.zeros(SHAPE)], axis=-1)

    def total(alpha):
        return finite_step(x, terms, alpha=alpha).distance.sum()

    slope = jax.grad(total)(dtype(1.3))
    with jax.enable_x64(True):
        expected = (float(total(1.3 + 1e-5)) - float(total(1.3 - 1e-5))) / 2e-5
    assert slope == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("alpha", [-1, np.inf, np.ones(2)])
def test_a_bad_alpha_is_refused(alpha):
    with pytest.raises(InputError, match="alpha must be one finite number"):
        finite_step(np.eye(9), np.eye(9), alpha=alpha)
