"""Check many synthetic fits of different shapes in one process, and watch its memory. It needs Linux."""

import argparse
from pathlib import Path

import jax
import numpy as np

import jaxdiag as jd

WARM_UP = 24


def synthetic_fit(number: int) -> dict:
    """No two have the same number of draws, so each compiles its own kernels."""
    shape = (2 + number % 3, 200 + number, 1 + number % 7)
    x = np.random.default_rng(number).normal(size=shape)
    return {"posterior": {"x": x}, "log_prior": {"x": -(x**2) / 8}, "log_likelihood": {"y": -3 * x**2 / 8}}


def usage() -> tuple[float, int]:
    """The resident memory in MiB, and the number of memory maps."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024, Path("/proc/self/maps").read_text().count("\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=300, help="How many to give to check, and then to batch.")
    count = parser.parse_args().fits
    traces = []
    users_function = jax.jit(lambda x: traces.append(x.shape) or x)
    users_function(1.0)

    def show(how: str, done: int) -> None:
        users_function(1.0)
        if done % WARM_UP == 0 or done == count:
            memory, maps = usage()
            print(f"{how}, after {done:3} fits: {memory:5,.0f} MiB, {maps:6,} maps", flush=True)

    for number in range(count):
        jd.check(synthetic_fit(number))
        show("check", number + 1)
    fits = {f"fit {number}": synthetic_fit(number) for number in range(count)}
    report = jd.report.batch(fits, progress=lambda _, share: show("batch", round(share * count)))
    show("batch", count)
    print(f"Errors in the batch: {report.table['error'].count()}")
    print(f"Traces of the user's function: {len(traces)}")


if __name__ == "__main__":
    main()
