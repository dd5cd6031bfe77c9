import io

import numpy as np
from matplotlib.figure import Figure

import jaxdiag as jd
from tests.fits import SHAPE, three_verdicts


def drawn(fit):
    report, ax = jd.report.sensitivity(fit), Figure().subplots()
    assert jd.plot.sensitivity(report, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png")
    return report, ax


def test_points_and_bars_are_the_tables(rng):
    report, ax = drawn(three_verdicts(rng))
    row = report.table.loc["clash"]
    point, _, (across, up) = next(c for c in ax.containers if c.get_label() == "conflict (1)")
    np.testing.assert_allclose(point.get_xydata(), [[row.prior, row.likelihood]])
    np.testing.assert_allclose(np.ptp(across.get_segments()[0], axis=0), [2 * row.prior_noise, 0])
    np.testing.assert_allclose(np.ptp(up.get_segments()[0], axis=0), [0, 2 * row.likelihood_noise])


def test_names_are_not_read_as_mathematics_and_one_half_is_enough(rng):
    fit = three_verdicts(rng)
    fit["posterior"] = {"$x_{$": fit["posterior"]["clash"], "one": np.ones(SHAPE)}
    assert [text.get_text() for text in drawn(fit)[1].texts] == ["$x_{$"]
    del fit["log_prior"]
    _, ax = drawn(fit)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["$x_{$"]
    assert ax.get_xlabel() == "likelihood sensitivity"
    assert "1 constant or non-finite" in ax.get_title()
