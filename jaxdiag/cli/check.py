"""``jaxdiag check``."""

from pathlib import Path
from typing import Any

import click

from jaxdiag.cli import options
from jaxdiag.cli.common import finish, prepare, save_plot, short_errors, stages


@click.command(short_help="Convergence and sensitivity together.")
@options.fit_options
@options.sensitivity_options
@options.convergence_options
@options.output_options
def check(
    files: tuple[Path, ...], show_all: bool, as_json: bool, strict: bool, plot: Path | None, **chosen: Any
) -> None:
    """Check that the chains mixed, and that the prior is not driving the answer.

    FILE is one ArviZ netCDF file, or one CmdStan CSV file for each chain. A fit with no log densities
    gets the convergence half alone, and does not pass --strict.

    \b
    Examples:
      jaxdiag check fit.nc
      jaxdiag check output_*.csv --json --strict
    """
    import jaxdiag as jd
    from jaxdiag.report.both import render

    with short_errors():
        prepare(files, plot)
        with stages() as progress:
            report = jd.check(files, progress=progress, **chosen)
        if plot:
            panels = [lambda ax: jd.plot.convergence(report.convergence, ax=ax)]
            if scaling := report.sensitivity:
                panels.append(lambda ax: jd.plot.sensitivity(scaling, ax=ax))
            save_plot(plot, *panels)
    command = options.words_without_priors("check", files, chosen)
    finish(report, None if as_json else render(report, fold=not show_all, command=command), strict=strict)
