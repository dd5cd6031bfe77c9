# Choose another interpreter with: make test PYTHON=python3.13 VENV=.venv-3.13
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile
KERNEL_TESTS ?= $(addprefix tests/,core sensitivity convergence agreement chronology misfit parallel/test_blocks.py test_export.py)

.PHONY: demo test test-slow test-optimised notebooks lint api bench device

demo: $(VENV)/.installed
	$(BIN)/jaxdiag check jaxdiag/data/eight_schools.nc

test: $(VENV)/.installed-test
	$(PYTEST) --quick-compile -m "not slow"

test-slow: $(VENV)/.installed-test
	$(PYTEST) --quick-compile -m slow

test-optimised: $(VENV)/.installed-test
	$(PYTEST)

notebooks: $(VENV)/.installed-notebooks
	ls notebooks/*.ipynb | xargs -n 1 -P 2 $(BIN)/jupyter-execute

api: $(VENV)/.installed-test
	$(BIN)/python docs/api/build.py

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-test
	$(BIN)/python benchmarks/power_scaling.py
	$(BIN)/python benchmarks/attribution.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/convergence.py
	$(BIN)/python benchmarks/radiocarbon.py
	$(BIN)/python benchmarks/sequences.py
	$(BIN)/python benchmarks/refits.py

# The kernels' tests and benchmarks on whichever device JAX finds. One process, since JAX claims a GPU's memory.
device: $(VENV)/.installed-test
	$(BIN)/python -c 'import jax; print("Device:", jax.devices()[0].device_kind, "×", jax.device_count())'
	$(BIN)/python -m pytest $(KERNEL_TESTS)
	$(BIN)/python benchmarks/power_scaling.py --no-cold
	$(BIN)/python benchmarks/convergence.py

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jaxdiag needs Python 3.11 or newer: run make with PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
