import csv
import io
import json
from pathlib import Path

import pytest

import jaxdiag as jd
from tests.fits import normal_fit, save_netcdf, save_stan_csv

SHAPE = (4, 1000)


def stan_chain(path, fit, chain, data):
    columns = {
        "x": fit["posterior"]["x"],
        "lprior": fit["log_prior"]["x"],
        "log_lik": fit["log_likelihood"]["y_x"],
    }
    save_stan_csv(path, {name: values[chain] for name, values in columns.items()})
    path.write_text(f"# data\n#   file = {data}\n{path.read_text()}")


@pytest.fixture
def folder(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good, clash = normal_fit(rng, SHAPE, x=(0, 100, 1, 1)), normal_fit(rng, SHAPE, x=(0, 1, 4, 1))
    save_netcdf(tmp_path / "fit_2.nc", good)
    save_netcdf(tmp_path / "fit_10.nc", clash)
    save_netcdf(tmp_path / "=bare.nc", {"posterior": good["posterior"]})
    save_netcdf(tmp_path / "nan.nc", good | {"log_prior": {"x": good["log_prior"]["x"] * float("nan")}})
    (tmp_path / "fit_3.nc").write_bytes((tmp_path / "fit_2.nc").read_bytes()[:3000])
    (tmp_path / "._fit_2.nc").write_text("left by macOS")
    (tmp_path / "stan").mkdir()
    for chain in range(4):
        stan_chain(tmp_path / f"stan/m-202401011200-{chain + 1}-0a1b2c.csv", clash, chain, "a.json")
        stan_chain(tmp_path / f"stan/out_{chain + 1}.csv", good, chain, "a.json")
        stan_chain(tmp_path / f"stan/out_{chain + 9}.csv", clash, chain, "b.json")
    return tmp_path


def test_each_fit_gets_one_row_and_a_broken_one_costs_no_other(jaxdiag, folder):
    run = jaxdiag("batch", ".", "--json", "--strict")
    rows = {row["name"]: row for row in json.loads(run.stdout, parse_constant=pytest.fail)["rows"]}
    assert run.exit_code == 1
    assert [(name, row["verdict"], row["chains"]) for name, row in rows.items()] == [
        ("=bare.nc", "not-checked", 4),
        ("fit_2.nc", "ok", 4),
        ("fit_3.nc", "error", None),
        ("fit_10.nc", "conflict", 4),
        ("nan.nc", "error", 4),
        ("stan/m-202401011200-1-0a1b2c.csv", "conflict", 4),
        ("stan/out_1.csv", "ok", 4),
        ("stan/out_9.csv", "conflict", 4),
    ]
    alone = jd.check(folder / "fit_10.nc")
    assert rows["fit_10.nc"]["prior"] == alone.sensitivity.table.loc["x", "prior"]
    assert rows["fit_10.nc"]["rhat"] == alone.convergence.table.loc["x", "rhat"]
    assert (rows["nan.nc"]["convergence"], rows["nan.nc"]["sensitivity"]) == ("ok", None)
    assert "not a whole netCDF-4 file" in rows["fit_3.nc"]["error"]


def test_text_and_csv(jaxdiag, folder):
    run = jaxdiag("batch", ".")
    assert run.exit_code == 0
    assert run.stdout.startswith("8 fits: 3 conflict, 2 error, 1 not-checked, 2 ok")
    assert "nan.nc: The log_prior term x is nan" in run.stdout
    assert next(csv.DictReader(io.StringIO(jaxdiag("batch", ".", "--csv").stdout)))["name"] == "'=bare.nc"
    assert jaxdiag("batch", "fit_2.nc", "--strict").exit_code == 0


def test_part_of_a_run_is_never_a_pass(jaxdiag, folder):
    (folder / "stan/out_4.csv").write_text("")
    wide = {f"{prefix}x.{i}": [0.0] for prefix in ("", "p_", "g_") for i in range(1, 2000)}
    save_stan_csv(folder / "stan/diagnostic_1.csv", wide)
    (folder / "stan/profile.csv").write_text("name,thread_id,total_time\n")
    (folder / "stan/out_1.csv").rename(folder / "stan/first.csv")
    (folder / "study").mkdir()
    (folder / "study/linked").symlink_to(folder / "stan")
    report = json.loads(jaxdiag("batch", "study", "--json", "--var", "x").stdout)
    assert [row["verdict"] for row in report["rows"]] == ["inconclusive", "conflict", "error"]
    assert [note.split()[1] for note in report["notes"]] == ["chain,", "lone", "the"]


@pytest.mark.parametrize("given", [str, Path, lambda name: (name,), lambda name: [name]])
def test_a_lone_chain_is_no_pass_however_it_is_given(folder, given):
    assert list(jd.report.batch({"a": given("stan/out_1.csv")}).table["verdict"]) == ["inconclusive"]


def test_an_empty_folder_is_not_a_pass(jaxdiag, tmp_path):
    run = jaxdiag("batch", tmp_path)
    assert run.exit_code == 2
    assert "no .nc or .csv file" in run.stderr
