"""How a command's time and memory grow with the variables and the draws in a synthetic netCDF file."""

import tempfile
from pathlib import Path

import click
import h5netcdf
import numpy as np
from timing import machine, print_command

CHAINS = 4
GROUPS = {"posterior": "x", "log_prior": "x", "log_likelihood": "y"}


def write_fit(path: Path, variables: int, draws: int, compressed: bool) -> None:
    """Normal draws with pointwise terms, a part at a time, since the whole may not fit in memory."""
    rng, length = np.random.default_rng(0), draws // CHAINS
    sizes = {"chain": CHAINS, "draw": length, "element": variables}
    storage = {"compression": "gzip", "compression_opts": 1} if compressed else {}
    with h5netcdf.File(path, "w") as file:
        arrays = []
        for name, variable in GROUPS.items():
            group = file.create_group(name)
            group.dimensions = sizes
            arrays.append(group.create_variable(variable, tuple(sizes), float, **storage))
        for chain in range(CHAINS):
            x = rng.normal(size=(length, variables))
            for array, values in zip(arrays, (x, -((x + 1) ** 2) / 1e4, -((x - 1) ** 2) / 1e4), strict=True):
                array[chain] = values


@click.command(help=__doc__)
@click.option("--variables", default=4000, type=click.IntRange(min=10), show_default=True)
@click.option("--draws", default=4000, type=click.IntRange(min=128), show_default=True)
@click.option("--compressed", is_flag=True, help="Store the file in compressed chunks, as ArviZ 0.x does.")
@click.option("--command", "commands", multiple=True, default=["sensitivity", "check"], show_default=True)
def main(variables: int, draws: int, compressed: bool, commands: list[str]) -> None:
    print(machine("h5netcdf", h5netcdf.__version__))
    sizes = [(variables, draws), (10 * variables, draws), (variables, 10 * draws)]
    with tempfile.TemporaryDirectory() as name:
        path, cache, first = Path(name, "fit.nc"), Path(name, "cache"), {}
        for count, length in sizes:
            write_fit(path, count, length, compressed)
            print(f"{count:,} variables × {length:,} draws, {path.stat().st_size / 2**30:.1f} GiB")
            for command in commands:
                took, peak = print_command(command, command, path, cache=cache)
                base = first.setdefault(command, (took, peak))
                print(
                    f"    {took / base[0]:.1f}× the first size's time, and {peak / base[1]:.2f}× its memory"
                )


if __name__ == "__main__":
    main()
