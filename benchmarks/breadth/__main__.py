"""Time every report and command beside its peer, and list them from the worst ratio. It needs Linux.

Each contender runs in a new process, and they take turns. Ratios are the median over the rounds.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.breadth.cases import CALLS, COMMANDS, Command
from benchmarks.timing import machine, seconds

ROOT = Path(__file__).parents[2]
Times = dict[str, float]
"""Seconds, by how the work was run."""


class Row(NamedTuple):
    title: str
    seconds: float
    peer: float | None
    earlier: float | None
    memory: float | None


def python(*words: object, source: Path = ROOT, cache: Path | None = None) -> str:
    """With the jaxdiag in ``source``, and the benchmarks from here."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    settings["PYTHONPATH"] = os.pathsep.join(map(str, [source, ROOT]))
    if cache:
        settings["JAX_COMPILATION_CACHE_DIR"] = str(cache)
    done = subprocess.run(
        [sys.executable, "-P", "-m", *map(str, words)], env=settings, capture_output=True, text=True
    )
    if done.returncode:
        raise click.ClickException(f"{words} failed:\n{done.stderr}")
    return done.stdout


def time_call(name: str, size: int, side: str, source: Path) -> Times:
    first, warm, memory = map(
        float, python("benchmarks.breadth.worker", name, size, side, source=source).split()
    )
    return {"first call": first, "warm": warm, "memory": memory}


def time_command(name: str, size: int, side: str, source: Path, scratch: Path) -> Times:
    command: Command = COMMANDS[name]
    files = command.files(scratch, size)
    if side == "peer":
        return dict.fromkeys(["empty cache", "cached"], seconds(partial(python, *command.peer, *files)))
    run = partial(python, "jaxdiag", name, *files, source=source, cache=Path(tempfile.mkdtemp(dir=scratch)))
    return {"empty cache": seconds(run), "cached": seconds(run)}


def rows_of(title: str, rounds: list[dict[str, Times]]) -> Iterator[Row]:
    figures = defaultdict(list)
    for times in rounds:
        for how, ours in times["ours"].items():
            figures[how, "ours"].append(ours)
            for other in times.keys() - {"ours"}:
                figures[how, other].append(times[other][how] / ours)
    medians = {key: statistics.median(values) for key, values in figures.items()}
    for how in rounds[0]["ours"]:
        if how != "memory":
            ratios = (medians.get((how, other)) for other in ("peer", "earlier"))
            yield Row(f"{title}, {how}", medians[how, "ours"], *ratios, medians.get(("memory", "ours")))


def line(row: Row) -> str:
    peer, earlier = ("" if ratio is None else f"{ratio:.2f}×" for ratio in (row.peer, row.earlier))
    memory = f"{row.memory:,.0f} MiB" if row.memory else ""
    return f"{row.title:48}{row.seconds:8.3f} s{peer:>9}{earlier:>9}{memory:>11}"


@click.command(help=__doc__)
@click.option("--only", multiple=True, help='Cases whose title starts so, such as "jaxdiag check 25".')
@click.option("--rounds", default=3, type=click.IntRange(min=1), show_default=True)
@click.option(
    "--earlier",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder that holds another version's jaxdiag package, to race as well.",
)
def main(only: tuple[str, ...], rounds: int, earlier: Path | None) -> None:
    print(machine("ArviZ", version("arviz")))
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        kinds = ("", CALLS, time_call), ("jaxdiag ", COMMANDS, partial(time_command, scratch=Path(scratch)))
        cases = [
            (f"{prefix}{name} {size}", partial(timer, name, size), case.peer)
            for prefix, cases, timer in kinds
            for name, case in cases.items()
            for size in case.sizes
        ]
        for title, timer, has_peer in cases:
            if only and not title.startswith(only):
                continue
            sides = {"ours": ("ours", ROOT)}
            sides |= {"peer": ("peer", ROOT)} if has_peer else {}
            sides |= {"earlier": ("ours", earlier)} if earlier else {}
            click.echo(title, err=True)
            rows += rows_of(
                title, [{who: timer(*side) for who, side in sides.items()} for _ in range(rounds)]
            )
    print(f"{'work, size and how it was run':48}{'jaxdiag':>10}{'peer':>9}{'earlier':>9}{'memory':>11}")
    for row in sorted(rows, key=lambda row: (row.peer is None, row.peer or -row.seconds)):
        print(line(row))


if __name__ == "__main__":
    main()
