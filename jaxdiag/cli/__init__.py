"""The ``jaxdiag`` command. Modules here import JAX only once a command runs."""

import click

from jaxdiag import __version__
from jaxdiag.cli.agreement import agreement
from jaxdiag.cli.batch import batch
from jaxdiag.cli.calibrate import calibrate
from jaxdiag.cli.check import check
from jaxdiag.cli.convergence import convergence
from jaxdiag.cli.examples import examples
from jaxdiag.cli.misfit import misfit
from jaxdiag.cli.sensitivity import sensitivity


@click.group(
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[agreement, batch, calibrate, check, convergence, examples, misfit, sensitivity],
)
@click.version_option(__version__, prog_name="jaxdiag")
def main() -> None:
    """Can I trust this inference?

    Exits 0 when a command ran, 1 under --strict when a verdict is not ok, and 2 on bad input.

    \b
    Examples:
      jaxdiag examples
      jaxdiag check examples/fits/eight_schools.nc
    """
