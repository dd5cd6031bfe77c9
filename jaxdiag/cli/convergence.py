"""``jaxdiag convergence``."""

from pathlib import Path
from typing import Any

import click

from jaxdiag.cli import options
from jaxdiag.cli.common import finish, prepare, save_plot, short_errors, stages


@click.command(short_help="Did the chains mix?")
@options.fit_options
@options.convergence_options
@options.output_options
def convergence(
    files: tuple[Path, ...], show_all: bool, as_json: bool, strict: bool, plot: Path | None, **chosen: Any
) -> None:
    """Show R-hat, effective sample sizes and the stratified test for each variable, with a verdict.

    FILE is one ArviZ netCDF file, or one CmdStan CSV file for each chain. Repeat --var to give several.

    \b
    Examples:
      jaxdiag convergence fit.nc --plot shares.png
      jaxdiag convergence output_*.csv --by tau --strict
    """
    import jaxdiag as jd
    from jaxdiag.report.convergence_text import render

    with short_errors():
        prepare(files, plot)
        with stages() as progress:
            report = jd.report.convergence(files, progress=progress, **chosen)
        if plot:
            save_plot(plot, lambda ax: jd.plot.convergence(report, ax=ax))
    finish(report, None if as_json else render(report, fold=not show_all, in_shell=True), strict=strict)
