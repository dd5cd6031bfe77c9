"""Each reader refuses a file past its stated limit, without holding it."""

import gzip

import h5netcdf
import pytest

import jaxdiag as jd

MIB = 2**20


@pytest.mark.parametrize(
    ("name", "read", "mib", "limit"),
    [
        ("dates.csv", jd.io.read_dates, 33, "32 MiB"),
        ("site.oxcal", jd.io.read_dates, 3, "2 MiB"),
        ("site.js", jd.io.read_dates, 1000, "128 MiB"),
        ("curve.14c", jd.io.read_curve, 9, "8 MiB"),
        ("rock.csv", jd.io.read_samples, 3, "2 MiB"),
        ("rock.imc", jd.io.read_samples, 3, "2 MiB"),
        ("grid.phm", jd.io.read_grid, 3000, "512 MiB"),
        ("chain.csv", jd.io.read, 300, "256 MiB"),
        ("chain.csv", jd.io.read, 17_000, "16 GiB"),
    ],
)
def test_a_large_file(tmp_path, name, read, mib, limit):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(mib * MIB)
    with pytest.raises(jd.InputError, match=f"past the limit of {limit}"):
        read(tmp_path / name)


def test_a_small_grid_that_unpacks_to_too_much(saved):
    with pytest.raises(jd.InputError, match="past the limit of 512 MiB"):
        jd.io.read_grid(saved(gzip.compress(b"0" * MIB) * 10_000, "grid.phm.gz"))


@pytest.mark.parametrize(
    ("elements", "read", "limit"), [(10**7, jd.io.read, "64"), (10**9, jd.check, "4,096")]
)
def test_a_small_fit_that_unpacks_to_too_much(tmp_path, elements, read, limit):
    with h5netcdf.File(tmp_path / "fit.nc", "w") as file:
        group = file.create_group("posterior")
        group.dimensions = {"chain": 4, "draw": 1000, "element": elements}
        group.create_variable("x", ("chain", "draw", "element"), float, chunks=(1, 100, 100))
    with pytest.raises(jd.InputError, match=f"past the limit of {limit} GiB"):
        read(tmp_path / "fit.nc")
