"""The ``jaxdiag`` program, which ``python -m jaxdiag`` also runs."""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

from jaxdiag.cli import INTERRUPTED, main


def run() -> None:
    # Imports make a million objects that never die, and the collector would go over them again and again.
    gc.set_threshold(50_000, 100)
    atexit.register(gc.freeze)
    interrupts = []

    def interrupt(*_: object) -> None:
        interrupts.append(True)
        raise KeyboardInterrupt

    def interrupt_again(ignored: Any) -> None:
        """Python ignores an exception in a finaliser, and would go on."""
        if ignored.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            sys.__unraisablehook__(ignored)

    sys.unraisablehook = interrupt_again
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        main(prog_name="jaxdiag")
    except OSError as error:  # from writing the help, or a message of an error
        with suppress(OSError):
            os.write(2, f"Error: Cannot write the output: {error.strerror}.\n".encode())
        os._exit(2)  # or Python would try again, and exit with its own status
    finally:
        if interrupts:  # a compiled module that is being imported turns Ctrl-C into an error of its own
            raise SystemExit(INTERRUPTED)


if __name__ == "__main__":
    run()
