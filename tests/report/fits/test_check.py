import json

import pytest

import jaxdiag as jd
from tests.fits import three_verdicts


def flowing(report):
    return " ".join(str(report).split())


def test_both_halves_are_the_reports_own(rng):
    fit = three_verdicts(rng)
    report = jd.check(fit, prior="clash", threshold=0.1)
    result = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert result["convergence"] == jd.report.convergence(fit).to_dict()
    assert result["sensitivity"] == jd.report.sensitivity(fit, prior="clash", threshold=0.1).to_dict()
    assert (result["ok"], result["undermined_by"]) == (False, [])
    assert "undermine" not in str(report)


def test_poor_convergence_undermines_the_sensitivity(rng):
    fit = three_verdicts(rng)
    fit["posterior"]["weak"][0] += 2
    report = jd.check(fit)
    assert report.undermined_by == ["weak"]
    assert "undermines the sensitivity verdicts. Do not rely on those for weak." in flowing(report)
    chosen = jd.check(fit, var_names="good")
    assert chosen.ok
    assert "Only the selected variables were checked" in flowing(chosen)


def test_without_log_densities_convergence_is_reported_and_the_rest_is_no_pass(rng):
    fit = {"posterior": three_verdicts(rng)["posterior"]}
    report = jd.check(fit)
    assert (report.convergence.ok, report.to_dict()["sensitivity"], report.ok) == (True, None, False)
    assert "Convergence: 3 ok. Sensitivity: not checked." in flowing(report)
    assert "compute_log_prior" in str(report)
    with pytest.raises(jd.InputError, match=r"(?s)no log_prior.*Convergence can be checked alone"):
        jd.check(fit, prior="good")
