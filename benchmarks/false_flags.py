"""How often a variable that no term depends on is flagged, beside 1,000 random effects. Synthetic draws."""

from collections.abc import Callable

import click
import numpy as np
from scipy import signal, stats

import jaxdiag as jd

FLAGS = ["conflict", "weak-likelihood", "prior-sensitive"]
TARGETS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "normal": np.positive,
    "lognormal": np.exp,
    "t3": lambda z: stats.t.ppf(stats.norm.cdf(z), 3),
    "Cauchy": lambda z: stats.cauchy.ppf(stats.norm.cdf(z)),
    "Bernoulli": lambda z: z > 0.5,
}
PER_FIT = 25


def autoregressive(rng: np.random.Generator, phi: float, shape: tuple[int, ...]) -> np.ndarray:
    shocks = rng.normal(size=shape)
    shocks[:, 1:] *= np.sqrt(1 - phi**2)
    return signal.lfilter([1], [1, -phi], shocks, axis=1)


def flagged_shares(rng: np.random.Generator, phi: float, length: int) -> list[float]:
    """For one fit: the share flagged of each kind of target, then of all by the threshold alone."""
    z, effects = (autoregressive(rng, phi, (4, length, count)) for count in (PER_FIT, 1000))
    fit = {
        "posterior": {name: transform(z) for name, transform in TARGETS.items()},
        "log_prior": {"effects": -(effects**2) / 2},
        "log_likelihood": {"y": -((effects - 1) ** 2) / 2},
    }
    table = jd.report.sensitivity(fit).table
    by_target = table["verdict"].isin(FLAGS).to_numpy().reshape(len(TARGETS), PER_FIT).mean(axis=1)
    return [*by_target, (table["prior"] >= 0.05).mean()]


@click.command(help=__doc__)
@click.option("--fits", default=80, type=click.IntRange(min=1), show_default=True)
@click.option("--draws", default=4000, type=click.IntRange(min=100), show_default=True)
def main(fits: int, draws: int) -> None:
    rng = np.random.default_rng(0)
    print(f"{fits * PER_FIT:,} variables in each cell, {draws:,} draws in 4 chains")
    print("AR(1)", *(f"{name:>10}" for name in [*TARGETS, "0.05 alone"]))
    for phi in (-0.3, 0.0, 0.5, 0.9):
        shares = np.mean([flagged_shares(rng, phi, draws // 4) for _ in range(fits)], axis=0)
        print(f"{phi:5}", *(f"{share:10.1%}" for share in shares))


if __name__ == "__main__":
    main()
