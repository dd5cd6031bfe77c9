"""Time the kernels on a batch of synthetic fits, on whichever device JAX finds.

It needs only JAX, NumPy and click. ArviZ is timed on one of the fits, since it takes them one at a time.
Where it is not installed, give the seconds that this benchmark printed for it on another machine.
"""

import statistics
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import click
import jax
import numpy as np
from timing import machine, seconds

import jaxdiag as jd

CHAINS, ROUNDS = 4, 7
Peer = tuple[float, float]
"""Seconds for one fit's sensitivity, and for its convergence."""


def synthetic_batch(fits: int, variables: int, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal draws, and a prior and a likelihood that pull the first variable apart."""
    x = np.random.default_rng(0).normal(size=(fits, CHAINS, draws // CHAINS, variables))
    return x, np.stack([-((x[..., 0] + 1) ** 2) / 4, -((x[..., 0] - 1) ** 2) / 4], axis=-1)


def median_seconds(function: Callable[[], object]) -> float:
    return statistics.median(seconds(function) for _ in range(ROUNDS))


def time_arviz(x: np.ndarray, terms: np.ndarray) -> Peer:
    import arviz_peer

    fit = arviz_peer.from_arrays(x, terms)
    works = partial(arviz_peer.sensitivities, fit), partial(arviz_peer.diagnostics, fit)
    return median_seconds(works[0]), median_seconds(works[1])


def time_kernel(name: str, kernel: Callable[..., Any], arrays: tuple[np.ndarray, ...], peer: float) -> None:
    """Its answers for the first fit are checked against those of the CPU in float64."""

    def run(*inputs: Any) -> Any:
        return jax.block_until_ready(jd.parallel.over_fits(kernel, *inputs))

    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        expected = np.asarray(jax.tree.leaves(kernel(*(array[0] for array in arrays)))[0])
    for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 1e-3)):
        with jax.enable_x64(dtype == np.float64):
            on_host = [array.astype(dtype) for array in arrays]
            on_device = jax.block_until_ready(jax.device_put(on_host))
            first = seconds(partial(run, *on_device))
            gap = np.abs(np.asarray(jax.tree.leaves(run(*on_device))[0])[0] / expected - 1).max()
            if not gap < tolerance:
                raise click.ClickException(f"{name} is {gap:.1e} from the CPU's answer.")
            warm = median_seconds(partial(run, *on_device))
            copied = median_seconds(lambda on_host=on_host: run(*jax.device_put(on_host)))
        ratios = f"{peer / warm:9,.0f}×{peer / copied:13,.0f}×"
        print(f"  {name:14}{dtype.__name__:9}{first:7.1f} s{1000 * warm:9.1f} ms{ratios}", flush=True)


@click.command(help=__doc__)
@click.option("--fits", default=64, type=click.IntRange(min=1), show_default=True)
@click.option("--variables", default=256, type=click.IntRange(min=1), show_default=True)
@click.option("--draws", default=4000, type=click.IntRange(min=128), show_default=True)
@click.option("--peer-seconds", type=(float, float), help="ArviZ on one fit: sensitivity, then convergence.")
def main(fits: int, variables: int, draws: int, peer_seconds: Peer | None) -> None:
    if peer_seconds is None and not find_spec("arviz"):
        raise click.UsageError("ArviZ is not installed, so give --peer-seconds.")
    x, terms = synthetic_batch(fits, variables, draws)
    print(f"{fits:,} synthetic fits of {variables:,} variables × {draws:,} draws")
    print(machine("ArviZ", "timed elsewhere" if peer_seconds else "timed here"))
    sensitivity, convergence = peer_seconds or time_arviz(x[0], terms[0])
    print(f"ArviZ on one fit: sensitivity {sensitivity:.3f} s, and convergence {convergence:.3f} s")
    print(f"  {'':23}{'first':>9}{'warm':>12}{'ratio':>10}{'with copying':>14}")
    time_kernel("power_scaling", jd.sensitivity.power_scaling, (x, terms), fits * sensitivity)
    time_kernel("summary", jd.convergence.summary, (x,), fits * convergence)


if __name__ == "__main__":
    main()
