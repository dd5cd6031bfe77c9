"""What every command does alike: errors, the compilation cache and output files."""

import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import platformdirs

from jaxdiag._core.errors import InputError
from jaxdiag._core.progress import Progress
from jaxdiag._core.text import printable

PLOT_SUFFIXES = (".png", ".pdf", ".svg")


class BadInput(click.ClickException):
    exit_code = 2


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """Turn bad input, or a path that the system refuses, into a message and exit status 2."""
    try:
        yield
    except (InputError, OSError) as error:
        raise BadInput("\n".join(map(printable, str(error).split("\n")))) from error


def prepare(inputs: Sequence[Path], plot: Path | None) -> None:
    if plot:
        check_output_path(plot, PLOT_SUFFIXES, inputs)
    use_compilation_cache()


@contextlib.contextmanager
def stages() -> Iterator[Progress]:
    """Show what a long run is doing and for how long, if standard error is a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    words = progress.TextColumn("{task.description}", markup=False)
    parts = progress.TimeElapsedColumn(), progress.BarColumn(20), words
    with progress.Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as shown:
        task = shown.add_task("Reading", total=None)

        def update(stage: str, share: float | None) -> None:
            shown.tasks[0].total = None if share is None else 1  # with no total, the bar pulses
            shown.update(task, description=printable(stage), completed=share or 0)

        yield update


def check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")


def finish(report: Any, renderable: Any, *, strict: bool) -> None:
    """Print the report, and set the exit status. ``renderable`` is for people, or CSV, or None for JSON."""
    if renderable is None:
        click.echo(json.dumps(report.to_dict(), allow_nan=False, indent=2))
    elif isinstance(renderable, str):
        click.echo(renderable.encode("utf-8"), nl=False)
        for note in report.notes:
            click.echo(printable(note), err=True)
    else:
        show(renderable)
    if strict and not report.ok:
        raise SystemExit(1)


def show(renderable: Any) -> None:
    """Print a report, spelling out any character that the output's encoding lacks."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    Console().print(renderable, crop=False)


def use_compilation_cache() -> None:
    """Keep compiled kernels between runs, in a private folder, since JAX runs what it finds there."""
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        folder = platformdirs.user_cache_path("jaxdiag")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
        except OSError:
            return  # a read-only home costs time, not results
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def check_output_path(path: Path, suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    """Refuse a path before any work is done."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: end its name with {' or '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"Cannot write {path}: it is one of the input files.")


def save_plot(path: Path, *panels: Callable[[Any], object], height: float = 5) -> None:
    """Draw each panel on new axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, height * len(panels)), layout="constrained")
    for draw, ax in zip(panels, figure.subplots(len(panels), squeeze=False).flat, strict=True):
        draw(ax)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then replaces ``path`` whole, or not at all."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            yield Path(folder, path.name)
            Path(folder, path.name).replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
