"""The ``jaxdiag`` program, which ``python -m jaxdiag`` also runs."""

import atexit
import gc

from jaxdiag.cli import main


def run() -> None:
    # Imports make a million objects that never die, and the collector would go over them again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    main(prog_name="jaxdiag")


if __name__ == "__main__":
    run()
