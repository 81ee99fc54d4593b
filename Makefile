PYTHON ?= python3
BIN := .venv/bin

.PHONY: conformance run test test-cluster install lint constraints bench

run: install
	@$(BIN)/codemode serve $(ARGS)

test: install
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not slow" $(ARGS)

# Needs PostgreSQL, Redis and nginx installed, and starts its own of each.
test-cluster: install
	$(BIN)/python -m tests.support.on_postgres $(BIN)/pytest -q -n 3 --dist worksteal $(ARGS)
	$(BIN)/pytest -q tests/cluster $(ARGS)

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Codemode needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

# mypy and the migration check load Django's settings, which would otherwise make the real data folder.
lint: export CODEMODE_DATA_DIR = build/lint
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/codemode makemigrations --check --dry-run

# Pins the newest versions that pyproject.toml allows. Run it on the oldest supported Python.
constraints:
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[dev]'
	build/pins/bin/pip freeze --exclude-editable > constraints.txt

bench: install
	$(BIN)/python -m benchmarks.race
	$(BIN)/python -m benchmarks.width
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.neighbours
	$(BIN)/python -m benchmarks.history
	$(BIN)/python -m benchmarks.tenants

# Needs Node 22.
conformance: install
	$(BIN)/python -m tests.conformance
