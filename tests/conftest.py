import os
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from click.testing import CliRunner

from jaxdiag.cli import main

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"


def pytest_addoption(parser):
    parser.addoption("--quick-compile", action="store_true", help="Compile kernels without optimising them.")


def pytest_configure(config):
    """Most of the tests' time goes on compiling kernels that then run once."""
    if config.getoption("quick_compile"):
        flags = [
            os.environ.get("XLA_FLAGS", ""),
            "--xla_backend_optimization_level=0",
            "--xla_llvm_disable_expensive_passes=true",
            "--xla_cpu_parallel_codegen_split_count=1",
            "--xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11)),  # gone since
        ]
        os.environ["XLA_FLAGS"] = " ".join(flags).strip()


@pytest.fixture
def jaxdiag(monkeypatch):
    # The cache is a global setting, so it is tested in a process of its own.
    monkeypatch.setattr("jaxdiag.cli.common.use_compilation_cache", lambda: None)
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def reference():
    """Other people's fits and answers, which are kept outside the repository."""
    if not REFERENCE.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("the reference data is not here")
    return REFERENCE


@pytest.fixture
def rng():
    return np.random.default_rng(2107)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    """Each precision, in the mode that its users run JAX in, with no silent promotion."""
    with jax.enable_x64(request.param == np.float64), jax.numpy_dtype_promotion("strict"):
        yield request.param


@pytest.fixture(scope="session")
def az():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz
    return arviz


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a new file, exactly as given."""

    def save(content, name="dates.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture(scope="module", autouse=True)
def _free_compiled_kernels():
    """XLA crashes once a process holds more kernels than Linux has memory maps for."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
