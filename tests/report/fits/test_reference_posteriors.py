import numpy as np
import pytest

import jaxdiag as jd
from tests.fits import POSTERIORS, reference_fit


def ours_and_theirs(fit, answers, delta):
    ours, theirs = [], []
    for selection, expected in answers.items():
        if selection == "diagnosis":
            continue
        component, _, terms = selection.partition(":")
        result = jd.psens(
            fit, component=component, component_var_names=terms.split("+") if terms else None, delta=delta
        )
        for name, value in expected.items():
            variable, _, index = name.rstrip("]").partition("[")
            ours.append(result[variable].values.flat[int(index or 0)])
            theirs.append(value)
    assert ours
    return ours, theirs


@pytest.mark.parametrize("name", POSTERIORS)
@pytest.mark.parametrize("peer", ["arviz_0.23.4", "arviz_stats_1.3.3"])
def test_exact_values_are_near_arvizs(reference, name, peer):
    fit, answers = reference_fit(reference, name)
    # The gap is ArviZ's smoothing and step.
    np.testing.assert_allclose(*ours_and_theirs(fit, answers[peer], None), atol=0.002, rtol=0.03)


@pytest.mark.parametrize("name", POSTERIORS)
def test_finite_differences_are_arvizs(reference, name):
    fit, answers = reference_fit(reference, name)
    # The same formula, but ArviZ's form of it cancels digits where a value is small.
    np.testing.assert_allclose(*ours_and_theirs(fit, answers["arviz_0.23.4"], 0.01), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("component", "printed"), [("likelihood", ["0.09673", "0.03095"]), ("prior", ["0.1106", "0.06421"])]
)
def test_the_digits_in_arvizs_documentation(reference, component, printed):
    result = jd.psens(reference_fit(reference, "non_centered_eight_2022")[0], component=component, delta=0.01)
    assert [f"{result[name].item():.4g}" for name in ("mu", "tau")] == printed


def test_the_centred_schools_scale_only_their_top_level_priors(reference):
    fit, _ = reference_fit(reference, "centered_eight_2022")
    report = jd.report.sensitivity(fit)
    assert report.prior.terms == ["mu", "tau"]
    assert report.table.loc["tau", "prior"] == pytest.approx(0.18, abs=0.005)
    assert jd.psens(fit)["tau"] == pytest.approx(1.79, rel=0.03)


@pytest.mark.parametrize("name", POSTERIORS)
@pytest.mark.parametrize("stored", [np.float32, np.float64])
def test_only_the_group_effects_are_called_hierarchical(reference, name, stored):
    fit, _ = reference_fit(reference, name)
    fit = {group: {n: values.astype(stored) for n, values in arrays.items()} for group, arrays in fit.items()}
    prior = jd.report.sensitivity(fit).prior
    effects = {"centered_eight_2022": ["theta"], "non_centered_eight_2022": ["theta_t"]}
    assert (prior.hierarchical, prior.unsettled) == (effects.get(name, []), [])
