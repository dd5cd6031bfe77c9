import subprocess
import sys

PROGRAM = """
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from jaxdiag._core import compiled
from jaxdiag._core.program_store import ProgramStore

jax.config.update("jax_enable_compilation_cache", False)
compiled.store = ProgramStore(Path(sys.argv[1]))

@compiled.jit
def eigenvalues(matrix):
    print("traced")
    return jnp.linalg.eigvalsh(matrix)

print(*np.round(np.asarray(eigenvalues(np.array([[2, 1], [1, 2]], np.float32))), 4))
"""


def test_a_later_process_runs_a_kept_program_that_calls_lapack(tmp_path):
    def run():
        return subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path], text=True).split()

    assert run() == ["traced", "1.0", "3.0"]
    assert run() == ["1.0", "3.0"]
