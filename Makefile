PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# Without cached bytecode, every process that a test starts would compile Cascade again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test lint vsix bench

# The demo installs only what it needs; the tests add their own packages to the same environment.
.venv/.demo .venv/.dev: .venv/.%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cascade needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

demo: .venv/.demo
	$(BIN)/python -m scripts.demo

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

vsix: .venv/.dev
	$(BIN)/python -m scripts.vsix

check: lint
	$(PYTEST) -m "not slow"

test: lint
	$(BIN)/python -m scripts.tools
	$(BIN)/python -m scripts.vsix --check
	$(PYTEST)

bench: .venv/.dev
	$(BIN)/python -m tests.bench.speed
