"""Time one side of one call, in its own process. It prints the first time, the warm one and its memory."""

import statistics
import sys
from pathlib import Path

from benchmarks.breadth.cases import CALLS
from benchmarks.timing import seconds

WARM_CALLS, WARM_SECONDS = 9, 3.0

if __name__ == "__main__":
    name, size, side = sys.argv[1:]
    work = getattr(CALLS[name], side)(int(size))
    first, warm = seconds(work), [seconds(work)]
    while len(warm) < WARM_CALLS and sum(warm) < WARM_SECONDS:
        warm.append(seconds(work))
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    print(first, statistics.median(warm), int(status["VmHWM"].split()[0]) / 1024)
