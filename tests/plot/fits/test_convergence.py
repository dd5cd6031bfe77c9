import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxdiag as jd
from tests.fits import SHAPE


def drawn(report, **options):
    ax = Figure().subplots()
    assert jd.plot.convergence(report, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


def test_bands_are_the_shares_of_the_worst_variable_first(rng):
    x = rng.normal(size=SHAPE) + np.arange(4)[:, None]
    report = jd.report.convergence({"posterior": {"fine": rng.normal(size=SHAPE), "$x_{$": x, "one": 0 * x}})
    ax = drawn(report)
    assert [text.get_text() for text in ax.texts] == ["$x_{$: not-mixed", "fine: ok"]
    lowest_in_first_chain = (x[0, 8:] <= report.stratified.cuts[1, 0]).reshape(16, -1).mean(axis=1)
    np.testing.assert_allclose(ax.patches[0].get_data().values, lowest_in_first_chain)
    assert [text.get_text() for text in drawn(report, names="fine").texts] == ["fine: ok"]
    with pytest.raises(jd.InputError, match="Did you mean 'fine'"):
        drawn(report, names="fin")
    with pytest.raises(jd.InputError, match="could not be tested"):
        drawn(report, names="one")


def test_many_chains_are_drawn_by_time_and_by_chain_and_constants_not_at_all(rng):
    report = jd.report.convergence({"posterior": {"x": rng.normal(size=(1000, 4))}})
    assert [len(patch.get_data().values) for patch in drawn(report).patches] == [2] * 5 + [1000] * 5
    report = jd.report.convergence({"posterior": {"x": np.ones((1000, 4))}})
    assert drawn(report).texts[0].get_text() == "No variable could be tested."
