"""Time jaxdiag and ArviZ on the same synthetic fit, and check that their answers agree."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import arviz_peer
import click
import jax
import numpy as np
import xarray as xr
from timing import machine, print_race

import jaxdiag as jd

CHAINS = 4


def synthetic_fit(variables: int, draws: int) -> xr.DataTree:
    """Normal draws, each with a prior and a likelihood term. Only the first few terms are strong.

    With a thousand strong terms, ArviZ's step would be too large for its values to check ours.
    """
    x = np.random.default_rng(0).normal(size=(CHAINS, draws // CHAINS, variables))
    strength, dims = np.where(np.arange(variables) < 8, 0.25, 1e-4), ("chain", "draw", "element")
    groups = {
        "posterior": {"x": (dims, x)},
        "log_prior": {"x": (dims, -strength * (x + 1) ** 2)},
        "log_likelihood": {"y": (dims, -strength * (x - 1) ** 2)},
    }
    coords = {"chain": np.arange(CHAINS), "draw": np.arange(x.shape[1])}
    return xr.DataTree.from_dict({name: xr.Dataset(group, coords) for name, group in groups.items()})


def check_agreement(ours: np.ndarray, theirs: np.ndarray, name: str) -> None:
    gap = np.abs(ours - theirs)
    print(f"  {name}: median gap {np.median(gap / theirs):.2%}, largest {gap.max():.4f}")
    if not (gap <= 0.002 + 0.03 * theirs).all():
        raise click.ClickException(f"The {name} is further than 0.002 + 3% from ArviZ.")


def warm(path: Path, rounds: int) -> None:
    fit, peer_fit = jd.io.read(path), arviz_peer.load(str(path))
    terms = np.stack([fit[term].sum("element") for term in ("log_prior/x", "log_likelihood/y")], axis=-1)
    with jax.enable_x64(True):
        arrays = jax.device_put((fit["posterior"]["x"].values, terms))
        start = time.perf_counter()
        kernel = jax.jit(jd.sensitivity.power_scaling).lower(*arrays).compile()
        print(f"Tracing and compiling the kernel, once for each shape: {time.perf_counter() - start:.2f} s")

        print("Agreement with ArviZ")
        theirs = np.stack([result["x"].values for result in arviz_peer.sensitivities(peer_fit)], axis=-1)
        check_agreement(np.asarray(kernel(*arrays).value), theirs, "kernel")
        check_agreement(
            jd.report.sensitivity(fit).table[["prior", "likelihood"]].to_numpy(), theirs, "report"
        )

        print(f"Warm: median time, median ratio and range of {rounds} rounds")
        contenders: dict[str, Callable[[], object]] = {
            "ArviZ": lambda: arviz_peer.sensitivities(peer_fit),
            "kernel": lambda: jax.block_until_ready(kernel(*arrays)),
            "report": lambda: jd.report.sensitivity(fit),
            "report, with its text": lambda: str(jd.report.sensitivity(fit)),
        }
        print_race(contenders, rounds)


@click.command(help=__doc__)
@click.option("--variables", default=1024, type=click.IntRange(min=1), show_default=True)
@click.option("--draws", default=4000, type=click.IntRange(min=100), show_default=True)
@click.option("--rounds", default=9, type=click.IntRange(min=1), show_default=True)
def main(variables: int, draws: int, rounds: int) -> None:
    print(f"{variables:,} variables × {draws:,} draws, prior and likelihood, float64")
    print(machine("ArviZ", arviz_peer.VERSION))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fit.nc")
        synthetic_fit(variables, draws).to_netcdf(path, engine="h5netcdf")
        warm(path, rounds)


if __name__ == "__main__":
    main()
