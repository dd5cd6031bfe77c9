"""What the mathematics promises for any input. Shapes are fixed, so that each kernel compiles once.

All is in float64, where an offset of 1,000 scales leaves about 12 digits; hence a tolerance of 1e-7.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import jaxdiag as jd

pytestmark = pytest.mark.usefixtures("x64")
SHAPE, YEARS = (4, 100), np.arange(200.0)
KINDS = {
    "normal": lambda z: z,
    "skewed": np.exp,
    "heavy": lambda z: np.sinh(2 * z),
    "tied": lambda z: np.round(2 * z),
    "two modes": lambda z: z + 5 * (z > 0.5),
}
generators = st.integers(0, 2**32).map(np.random.default_rng)
scales, offsets = st.floats(-8, 8).map(lambda power: 10**power), st.floats(-1e3, 1e3)


@st.composite
def fits(draw):
    """Draws, and a log density that follows them more or less closely."""
    z, other = draw(generators).normal(size=(2, *SHAPE))
    term = -draw(st.floats(0.01, 3)) * (z - draw(st.floats(-2, 2))) ** 2 + other
    return KINDS[draw(st.sampled_from(list(KINDS)))](z), term


@st.composite
def likelihoods(draw):
    """The logs of three normals, well inside their grid."""
    means, sds = (np.array([[draw(st.floats(*ends))] for _ in range(3)]) for ends in ((80, 120), (3, 12)))
    return -(((YEARS - means) / sds) ** 2) / 2


@st.composite
def rocks(draw):
    """Observed and predicted mole fractions of three phases, some of them 0."""
    amounts = draw(generators).uniform(0.1, 1, (2, 3, 4))
    amounts[draw(st.integers(0, 1)), :, 0] *= draw(st.booleans())
    return tuple(amounts / amounts.sum(axis=-1, keepdims=True))


def close(found, expected, tolerance=1e-7):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(one, other, rtol=tolerance, atol=1e-12, equal_nan=False)


def sensitivity(x, term):
    return jd.sensitivity.power_scaling(x, term).value


def mixing(x, _=None):
    found = jd.convergence.summary(x)
    return found.ess_bulk, found.ess_tail, found.rhat


def stratified(x, _=None):
    found = jd.convergence.stratified(x)
    return found.p_value, found.ess


def agreement(logs):
    return jd.agreement.combine(logs).overall


def misfit(observed, predicted):
    scoring = jd.misfit.Scoring.of("chi")
    return jd.misfit.score(jd.misfit.observe(observed, 0.02), jd.misfit.Predicted(predicted), scoring).total


def median_year(age, error):
    return jd.chronology.calibrate(age, error, window=4000).median


@given(fits(), scales, offsets, offsets, st.sampled_from([-1, 1]), generators)
def test_sensitivity_ignores_units_direction_order_and_constants(fit, scale, offset, constant, sign, rng):
    (x, term), order = fit, rng.permutation(400).reshape(SHAPE)
    moved = sensitivity(sign * scale * (x + offset).ravel()[order], term.ravel()[order] + constant)
    close(moved, sensitivity(x, term))


@given(fits(), st.floats(0, 100))
def test_sensitivity_is_proportional_to_the_term_and_never_negative(fit, factor):
    x, term = fit
    result = jd.sensitivity.power_scaling(x, term)
    assert result.value > 0
    assert result.noise > 0
    close(sensitivity(x, factor * term), factor * result.value)


@given(fits(), st.floats(0, 30))
def test_a_distance_lies_between_0_and_1(fit, strength):
    assert 0 <= jd.sensitivity.weighted_distance(fit[0], strength * fit[1]).value <= 1


@given(fits(), scales, offsets, st.permutations(range(4)))
def test_rhat_and_ess_ignore_units_and_the_order_of_chains(fit, scale, offset, order):
    *sizes, rhat = mixing(fit[0])
    *moved_sizes, moved_rhat = mixing(scale * (fit[0] + offset)[order])
    close(moved_sizes, sizes)
    if len(np.unique(fit[0])) == fit[0].size:  # rounding decides whether ±k from the median tie when folded
        close(moved_rhat, rhat, 1e-3)
    assert rhat >= np.sqrt(49 / 50)  # with no variance between half chains of 50
    assert all(0 < size <= 400 * np.log10(400) * (1 + 1e-12) for size in sizes)


@given(fits(), scales, offsets)
def test_the_stratified_test_ignores_units_and_gives_a_probability(fit, scale, offset):
    p_value, ess = stratified(fit[0])
    assert 0 <= p_value <= 1
    close(stratified(scale * (fit[0] + offset)), (p_value, ess))


@given(likelihoods(), scales, scales)
def test_an_index_ignores_scale_and_direction_and_is_1_against_itself(logs, first, second):
    p, q, _ = np.exp(logs)
    index = jd.agreement.index(p, q)
    close(
        [jd.agreement.index(first * p[::-1], second * q[::-1]), jd.agreement.index(p, first * p)], [index, 1]
    )
    assert 0 <= index <= np.sqrt(2) * (1 + 1e-7)  # a normal's limit, as q shrinks to its peak


@given(likelihoods(), st.permutations(range(3)), offsets)
def test_a_combination_ignores_the_order_and_scale_of_its_members(logs, order, constant):
    plain, moved = jd.agreement.combine(logs), jd.agreement.combine(logs[order] + constant)
    close(
        [moved.agreement, moved.overall, moved.model],
        [np.asarray(plain.agreement)[order], plain.overall, plain.model],
    )
    assert 0 <= plain.p_value <= 1


@given(rocks(), scales, st.permutations(range(3)), st.permutations(range(4)))
def test_a_misfit_ignores_totals_and_order_and_is_least_at_the_truth(rock, total, phases, oxides):
    observed, predicted = rock
    assert misfit(observed, predicted) > 0
    close(misfit(total * observed[phases][:, oxides], predicted[phases][:, oxides]), misfit(*rock))
    close(misfit(observed, observed), 0)


@given(st.floats(600, 20_000), st.floats(15, 150))
def test_a_calibrated_date_has_nested_ranges_that_hold_their_level(age, error):
    (date,) = jd.chronology.summarise([age], [error])
    for ranges, level in ((date.ranges_68, 0.6827), (date.ranges_95, 0.9545)):
        assert level - 1e-3 < sum(each.probability for each in ranges) < 1  # more, where the density is flat
    assert (
        date.ranges_95[0].start <= date.ranges_68[0].start < date.ranges_68[-1].end <= date.ranges_95[-1].end
    )


INPUTS = {
    sensitivity: fits(),
    mixing: fits(),
    stratified: fits(),
    agreement: st.tuples(likelihoods()),
    misfit: rocks(),
    median_year: st.tuples(st.floats(600, 20_000), st.floats(15, 150)),
}
mapped = cache(lambda kernel: jax.jit(jax.vmap(kernel)))


@cache
def gradient(kernel):
    return jax.jit(jax.grad(lambda arguments: kernel(*arguments)))


@pytest.mark.parametrize("kernel", INPUTS)
@given(data=st.data())
def test_jit_and_vmap_change_nothing(kernel, data):
    cases = [data.draw(INPUTS[kernel]) for _ in range(2)]
    alone = jax.tree.map(lambda *results: np.stack(results), *(kernel(*case) for case in cases))
    close(mapped(kernel)(*map(np.stack, zip(*cases, strict=True))), alone)


@pytest.mark.parametrize("kernel", [sensitivity, agreement, misfit, median_year])
@given(data=st.data())
def test_gradients_are_finite_and_not_all_zero(kernel, data):
    slopes = gradient(kernel)(tuple(map(jnp.asarray, data.draw(INPUTS[kernel]))))
    assert all(np.isfinite(each).all() for each in slopes)
    assert any(np.any(each) for each in slopes)
