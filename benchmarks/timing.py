"""Race jaxdiag against a peer."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax


def machine(peer: str, peer_version: str) -> str:
    versions = f"Python {platform.python_version()}, JAX {jax.__version__}, {peer} {peer_version}"
    return f"{versions}; device {jax.devices()[0].device_kind}, {os.cpu_count()} cores"


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def print_command(title: str, *words: object, cache: Path) -> tuple[float, float]:
    """The seconds and the peak MiB of one jaxdiag command in a new process."""
    # A child starts with its parent's peak, so a small process stands between.
    watch = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", watch, sys.executable, "-m", "jaxdiag", *map(str, words)]
    start = time.perf_counter()
    peak = float(subprocess.check_output(command, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}))
    took = time.perf_counter() - start
    print(f"  {title:44}{took:6.1f} s{peak:7,.0f} MiB", flush=True)
    return took, peak


def print_race(contenders: dict[str, Callable[[], object]], rounds: int) -> None:
    """Take turns, so that a busy moment slows everyone. The first contender is the peer."""
    times = [[seconds(function) for function in contenders.values()] for _ in range(rounds)]
    for name, own in zip(contenders, zip(*times, strict=True), strict=True):
        ratios = [row[0] / mine for row, mine in zip(times, own, strict=True)]
        spread = f"({min(ratios):.1f} to {max(ratios):.1f})"
        print(f"  {name:28}{statistics.median(own):8.3f} s{statistics.median(ratios):7.1f}×  {spread}")
