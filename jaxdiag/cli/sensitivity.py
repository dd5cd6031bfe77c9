"""``jaxdiag sensitivity``."""

from pathlib import Path
from typing import Any

import click

from jaxdiag.cli import options
from jaxdiag.cli.common import finish, prepare, save_plot, short_errors, stages


@click.command(short_help="Is the prior driving the answer?")
@options.fit_options
@options.sensitivity_options
@options.output_options
def sensitivity(
    files: tuple[Path, ...], show_all: bool, as_json: bool, strict: bool, plot: Path | None, **chosen: Any
) -> None:
    """Show how far each variable moves when the prior or the likelihood is strengthened a little.

    FILE is one ArviZ netCDF file, or one CmdStan CSV file for each chain. Repeat --prior, --likelihood
    or --var to give several.

    \b
    Examples:
      jaxdiag sensitivity fit.nc --plot sensitivity.png
      jaxdiag sensitivity output_*.csv --prior tau --strict
    """
    import jaxdiag as jd
    from jaxdiag.report.sensitivity_text import render

    with short_errors():
        prepare(files, plot)
        with stages() as progress:
            report = jd.report.sensitivity(files, progress=progress, **chosen)
        if plot:
            save_plot(plot, lambda ax: jd.plot.sensitivity(report, ax=ax))
    command = options.words_without_priors("sensitivity", files, chosen)
    finish(report, None if as_json else render(report, fold=not show_all, command=command), strict=strict)
