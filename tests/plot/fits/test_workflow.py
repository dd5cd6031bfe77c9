import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxdiag as jd
from tests.fits import normal_fit, three_verdicts
from tests.oracles import conjugate

NAME = "$x_{$"


def drawn(plot, *args, **options):
    ax = plot(*args, ax=Figure().subplots(), **options)
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


@pytest.fixture(scope="module")
def sequence():
    rng = np.random.default_rng(0)
    fit = normal_fit(rng, (4, 5000), **{NAME: (0, 1, 3, 1)})
    fit["posterior"] |= {"coin": fit["posterior"][NAME] > 1.5, "wait": rng.exponential(size=(4, 5000))}
    return jd.report.power_sequence(fit, alphas=[0.8, 2, 500])


def test_the_heat_map_holds_the_matrix(rng):
    report = jd.report.attribution(three_verdicts(rng) | {"posterior": {NAME: rng.normal(size=(4, 1000))}})
    ax = drawn(jd.plot.attribution, report)
    np.testing.assert_array_equal(ax.images[0].get_array(), report.values)
    assert [label.get_text() for label in ax.get_yticklabels()] == [NAME]


def test_a_large_heat_map_keeps_the_largest_cell_of_either_component(rng):
    x = rng.normal(size=(4, 1000, 60))
    fit = {"posterior": {"x": x}, "log_prior": {"p": x[..., 0] / 100}, "log_likelihood": {"y": x[..., 55]}}
    ax = drawn(jd.plot.attribution, jd.report.attribution(fit))
    assert "x[55]" in [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("plot", "truth", "gap"), [("power_density", "pdf", 0.04), ("power_ecdf", "cdf", 0.015)]
)
def test_curves_are_the_scaled_posteriors(sequence, plot, truth, gap):
    """The gaps are about four times the noise of 10,000 effective draws."""
    lines = drawn(getattr(jd.plot, plot), sequence, NAME).lines
    assert [line.get_label() for line in lines] == ["0.8", "1", "2", "500, unreliable"]
    for line, alpha in zip(lines, (0.8, 1, 2), strict=False):
        x, y = line.get_data()
        np.testing.assert_allclose(y, getattr(stats.norm, truth)(x, *conjugate(0, 1, 3, 1, alpha)), atol=gap)


def test_densities_of_discrete_and_bounded_variables(sequence):
    np.testing.assert_allclose(
        drawn(jd.plot.power_density, sequence, "coin").lines[1].get_ydata(), 0.5, atol=0.02
    )
    x, y = drawn(jd.plot.power_density, sequence, "wait").lines[1].get_data()
    assert x[0] >= 0
    assert y[0] == pytest.approx(1, abs=0.15)  # without reflection it would be a half


def test_a_summary_marks_what_is_unreliable(sequence):
    lines = {line.get_label(): line for line in drawn(jd.plot.power_summary, sequence, NAME).lines}
    np.testing.assert_allclose(lines["prior"].get_ydata(), [3 / 1.8, 1.5, 1, np.nan], atol=0.03)
    assert 500 in lines["unreliable"].get_xdata()


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("power_ecdf", {"name": "wiat"}, "Did you mean 'wait'"),
        ("power_density", {"name": "wait", "component": "priors"}, "Did you mean 'prior'"),
        ("power_summary", {"name": "wait", "statistic": "median"}, "no statistic"),
    ],
)
def test_misuse_is_named(sequence, plot, options, message):
    with pytest.raises(jd.InputError, match=message):
        getattr(jd.plot, plot)(sequence, **options)
