"""What a user would run instead. Each peer is imported as it is needed, so that our process has none."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Work = Callable[[], object]


def with_arviz(function: str, fit: Any) -> Work:
    """A function of ``benchmarks/arviz_peer.py``."""
    from benchmarks import arviz_peer

    data = arviz_peer.from_groups({name: group.to_dataset() for name, group in fit.children.items()})
    return partial(getattr(arviz_peer, function), data)


def with_iosacal(dates: np.ndarray) -> Work:
    import iosacal

    return lambda: [iosacal.R(*map(int, date), "x").calibrate("intcal20").intervals[95] for date in dates]


if __name__ == "__main__":  # the peer of the command that calibrates a table
    print(with_iosacal(np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, ndmin=2))())
