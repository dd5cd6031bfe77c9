"""The manual's examples run, and print what it says that they print."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


METHODS = ["agreement", "convergence", "misfit", "sensitivity"]
PAGES = [
    "arviz",
    "calibration",
    "commands",
    "samplers",
    "scale",
    "sequences",
    "slopes-method",
    "workflow",
    *METHODS,
    *(f"{name}-method" for name in METHODS),
]
SHOWN = blocks("README.md", "console") + blocks("docs/calibration.md", "console")


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{page}.md" for page in PAGES)])
def test_python_examples_run(page):
    pyplot.switch_backend("agg")
    examples = blocks(page, "python")
    assert examples
    exec("\n".join(examples), {})
    pyplot.close("all")


@pytest.mark.parametrize("example", SHOWN, ids=lambda example: example.split()[2])
def test_the_manual_shows_real_output(example, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    command, _, shown = example.partition("\n")
    words = [sys.executable, "-m", *shlex.split(command)[1:]]
    assert subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=True).stdout.startswith(
        shown
    )
