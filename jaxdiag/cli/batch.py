"""``jaxdiag batch``."""

from pathlib import Path
from typing import Any

import click

from jaxdiag.cli import options
from jaxdiag.cli.common import check_one_format, finish, prepare, short_errors, stages


@click.command(short_help="Check a folder of fits into one table.")
@click.argument(
    "paths", metavar="FOLDER...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@options.variable_option
@options.sensitivity_options
@options.table_options
def batch(
    paths: tuple[Path, ...], show_all: bool, as_json: bool, as_csv: bool, strict: bool, **chosen: Any
) -> None:
    """Give each fit one row, with its worst convergence and sensitivity. A broken file costs only its own.

    Each .nc file in FOLDER or under it is a fit. So are CmdStan CSV files that share their data, and whose
    names differ only in their last number. Files may be given in place of folders.

    \b
    Examples:
      jaxdiag batch fits --strict
      jaxdiag batch fits/*.nc --prior tau --csv
    """
    check_one_format(as_json, as_csv)
    import jaxdiag as jd
    from jaxdiag.report.batch_report import render

    with short_errors():
        prepare(paths, None)
        with stages() as progress:
            report = jd.report.batch(paths, progress=progress, **chosen)
    text = report.to_csv() if as_csv else render(report, fold=not show_all, in_shell=True)
    finish(report, None if as_json else text, strict=strict)
