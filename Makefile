# Each target sets up what it needs in .venv, through pip and so with pip's configuration.

PYTHON ?= python3
# Passed on to the target's command: make test ARGS="-k locate"
ARGS ?=

VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -qq --disable-pip-version-check

# The tests start hundreds of interpreters, and each would compile kerneldiff again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint test-releases bench accuracy clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "make %-14s %s\n", $$1, $$2}'

# This pair holds a regression, so findings do not fail the demo. "Could not check" still does.
demo: $(VENV)/installed ## Compare ejkernel 0.0.76 with 0.0.78
	$(BIN)/kerneldiff diff ejkernel 0.0.76 0.0.78 --fail-on never $(ARGS)

test: $(VENV)/installed-dev ## Run the tests
	$(BIN)/python -m compileall -q kerneldiff
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal -ra $(ARGS)

lint: $(VENV)/installed-dev ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

test-releases: $(VENV)/installed-dev ## Check known verdicts on published releases (slow)
	$(BIN)/pytest tests/releases/*.py -v $(ARGS)

bench: $(VENV)/installed ## Measure speed and memory against other ways to do the same (slow)
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: $(VENV)/installed ## Count the planted bugs and real fixes that diff finds (slow)
	$(BIN)/python -m accuracy $(ARGS)

clean: ## Remove the environment and the tools' caches, but not kerneldiff's own cache
	rm -rf $(VENV) .test-cache .mypy_cache .ruff_cache .pytest_cache .hypothesis dist

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "kerneldiff needs Python 3.11 or newer: make PYTHON=python3.12"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --editable '.[dev]'
	touch $@
