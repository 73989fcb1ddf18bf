PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test floors lint bench pictures

demo: $(VENV)/.base
	$(BIN)/separatrix fit examples/penguins.csv --target species -o $(VENV)/penguins.json
	$(BIN)/separatrix predict $(VENV)/penguins.json examples/penguins.csv | head -n 4

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --quiet

# The oldest dependencies allowed. They may warn of what their own, newer, dependencies have deprecated.
floors: $(VENV)/floors/.installed
	$(VENV)/floors/bin/python -m pytest --quiet --noconftest -W ignore::DeprecationWarning tests/test_dependencies.py

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# For some workloads only: make bench WORKLOADS="tall flights"
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(WORKLOADS)

pictures: $(VENV)/.base
	$(BIN)/python docs/pictures.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/floors/.installed: pyproject.toml constraints-floors.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --constraint constraints-floors.txt --editable . pytest
	touch $@

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
