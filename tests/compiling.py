"""Watch what JAX compiles, and what it holds."""

import gc
from contextlib import contextmanager

import jax


@contextmanager
def compilations():
    """A list of the programs that are compiled, or fetched from the persistent cache, in any thread."""
    names = []

    def note(event, seconds, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


def live_programs(besides=()):
    """The compiled programs that the process holds, other than those in an earlier such list."""
    gc.collect()
    known = set(map(id, besides))
    return [program for program in jax.devices()[0].client.live_executables() if id(program) not in known]
