"""``jaxdiag sensitivity``."""

import json
from pathlib import Path

import click

from jaxdiag.cli.common import check_plot_path, save_plot, short_errors, show, use_compilation_cache

_DEFAULT_THRESHOLD = 0.05


@click.command(short_help="Is the prior driving the answer?")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--prior", metavar="TERM", multiple=True, help="A prior term to scale. Default: the top-level ones."
)
@click.option("--likelihood", metavar="TERM", multiple=True, help="A likelihood term to scale. Default: all.")
@click.option("--var", metavar="NAME", multiple=True, help="A variable or element to report. Default: all.")
@click.option("--threshold", default=_DEFAULT_THRESHOLD, show_default=True, help="What counts as sensitive.")
@click.option("--all", "show_all", is_flag=True, help="Show every row of a long table.")
@click.option("--json", "as_json", is_flag=True, help="Print strict JSON and nothing else.")
@click.option("--strict", is_flag=True, help="Exit 1 unless every verdict is ok.")
@click.option(
    "--plot", type=click.Path(path_type=Path, dir_okay=False), help="Save a .png, .pdf or .svg plot."
)
def sensitivity(
    files: tuple[Path, ...],
    prior: tuple[str, ...],
    likelihood: tuple[str, ...],
    var: tuple[str, ...],
    threshold: float,
    show_all: bool,
    as_json: bool,
    strict: bool,
    plot: Path | None,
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
        if plot:
            check_plot_path(plot, files)
        use_compilation_cache()
        report = jd.report.sensitivity(
            files,
            prior=prior or None,
            likelihood=likelihood or None,
            var_names=var or None,
            threshold=threshold,
        )
        if plot:
            save_plot(plot, lambda ax: jd.plot.sensitivity(report, ax=ax))

    if as_json:
        click.echo(json.dumps(report.to_dict(), allow_nan=False, indent=2))
    else:
        command = ["jaxdiag", "sensitivity", *map(str, files)]
        command += [word for term in likelihood for word in ("--likelihood", term)]
        command += [word for name in var for word in ("--var", name)]
        command += ["--threshold", str(threshold)] * (threshold != _DEFAULT_THRESHOLD)
        show(render(report, fold=not show_all, command=command))
    if strict and not report.ok:
        raise SystemExit(1)
