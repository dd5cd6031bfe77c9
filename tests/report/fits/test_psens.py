import inspect

import numpy as np
import pytest
import xarray as xr

import jaxdiag as jd
from tests import oracles
from tests.fits import labelled_fit


@pytest.fixture
def fit(rng):
    return labelled_fit(rng)


def arviz_psens(az, fit, *, component="prior", component_var_names=None, component_coords=None, **options):
    """The installed ArviZ's answer at delta = 0.01."""
    if hasattr(az, "psense"):
        return az.psense(
            xr.DataTree.from_dict(fit),
            group=component,
            group_var_names=component_var_names,
            group_coords=component_coords,
            alphas=(1 / 1.01, 1.01),
            **options,
        )
    # ArviZ 0.23 ignores both kinds of coords, so it is given the selection ready made.
    groups = dict(fit, posterior=fit["posterior"].sel(options.pop("coords", None)))
    groups[f"log_{component}"] = fit[f"log_{component}"].sel(component_coords)
    return az.psens(
        az.InferenceData(**groups), component=component, component_var_names=component_var_names, **options
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"component": "likelihood"},
        {"component": "likelihood", "component_var_names": "y"},
        {"component_var_names": ["mu", "tau"]},
        {"component_var_names": ["mu", "theta"], "component_coords": {"school": ["Choate", "Andover"]}},
        {"component": "likelihood", "component_coords": {"school": ["Deerfield"]}},
        {"var_names": ["theta", "mu"]},
        {"var_names": ["~tau"]},
        {"coords": {"school": ["Andover", "Choate"]}},
        {"coords": {"school": "Andover"}},
        {"var_names": ["ta"], "filter_vars": "like"},
        {"var_names": ["u$"], "filter_vars": "regex"},
        {"var_names": ["~^m"], "filter_vars": "regex"},
    ],
    ids=str,
)
def test_same_dataset_as_arviz(az, fit, options):
    ours, theirs = jd.psens(fit, delta=0.01, **options), arviz_psens(az, fit, **options)
    assert list(ours.data_vars) == list(theirs.data_vars)
    if hasattr(az, "psense"):  # it smooths a slightly different tail, and drops attributes
        xr.testing.assert_allclose(ours, theirs, rtol=0.01)
    else:
        xr.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8)
        assert (ours.attrs, [v.attrs for v in ours.values()]) == (
            theirs.attrs,
            [v.attrs for v in theirs.values()],
        )


def test_arguments_are_arvizs():
    expected = (
        "data component component_var_names component_coords var_names coords filter_vars delta dask_kwargs"
    )
    assert list(inspect.signature(jd.psens).parameters) == expected.split()


def test_the_default_is_exact_and_sums_every_term(fit):
    result = jd.psens(fit, dask_kwargs={"dask": "parallelized"})
    terms = fit["log_prior"]
    total = terms["mu"] + terms["tau"] + terms["theta"].sum("school")
    expected = oracles.closed_form(fit["posterior"]["theta"].sel(school="Andover").values, total.values)
    assert result["theta"].sel(school="Andover") == pytest.approx(expected, rel=1e-9)
    assert (result.attrs, result["mu"].attrs) == ({"inference_library": "synthetic"}, {"units": "points"})


def test_component_coords_selects(fit):
    result = jd.psens(
        fit, component="likelihood", component_var_names="y", component_coords={"school": "Choate"}
    )
    term = fit["log_likelihood"]["y"].values[..., 0]
    assert result["mu"] == pytest.approx(oracles.closed_form(fit["posterior"]["mu"].values, term), rel=1e-9)


def test_coords_can_select_chains_and_draws(fit):
    cut = {group: dataset.sel(chain=[1], draw=slice(0, 149)) for group, dataset in fit.items()}
    xr.testing.assert_identical(jd.psens(fit, coords={"chain": 1, "draw": slice(0, 149)}), jd.psens(cut))


def test_every_form_of_fit_gives_the_same_values(az, fit, tmp_path):
    tree = xr.DataTree.from_dict(fit)
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    arrays = {group: {name: v.values for name, v in dataset.items()} for group, dataset in fit.items()}
    transposed = {group: dataset.transpose("school", "draw", "chain") for group, dataset in fit.items()}
    native = tree if hasattr(az, "psense") else az.InferenceData(**fit)
    for data in (tree, tmp_path / "fit.nc", arrays, transposed, native):
        np.testing.assert_allclose(jd.psens(data)["theta"], jd.psens(fit)["theta"], rtol=1e-12)


def test_a_high_pareto_k_is_shown_and_marked(fit):
    fit["log_prior"] *= 10
    with pytest.warns(UserWarning, match=r"Pareto k is \d.* at α = .*above 0.7"):
        result = jd.psens(fit, delta=1.0)
    assert result["tau"].attrs["pareto_k"] > 0.7


@pytest.mark.parametrize("delta", [None, 0.01])
def test_undefined_variables_are_named(fit, delta):
    fit["posterior"]["theta"][0, 0, 1] = np.nan
    with pytest.warns(UserWarning, match=r"undefined.*theta\[Deerfield\]"):
        result = jd.psens(fit, delta=delta)
    assert np.isnan(result["theta"].values).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"component": "posterior"}, "'prior' or 'likelihood'"),
        ({"delta": 0}, "delta must be"),
        ({"var_names": "thetta"}, "Did you mean 'theta'"),
        ({"var_names": "~Tau"}, "Did you mean 'tau'"),
        ({"var_names": "zzz", "filter_vars": "like"}, "No posterior variable is selected"),
        ({"var_names": "(", "filter_vars": "regex"}, "not a regular expression"),
        ({"filter_vars": "glob"}, "filter_vars must be"),
        ({"component_var_names": "taus"}, "no log_prior term 'taus'. Did you mean 'tau'"),
        ({"component_var_names": []}, "No log_prior term is selected"),
        ({"coords": {"schol": "Choate"}}, "Did you mean 'school'"),
        ({"component_coords": {"school": ["Choate", "Andovr"]}}, "no label 'Andovr'. Did you mean 'Andover'"),
        ({"component_coords": {"school": []}}, "selects nothing"),
        ({"component_coords": {"chain": [0]}}, "with coords"),
    ],
    ids=str,
)
def test_bad_options(fit, options, message):
    with pytest.raises(jd.InputError, match=message):
        jd.psens(fit, **options)
