PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tested release. For another, or a particular build: make install TORCH=torch==2.14.1
TORCH ?= torch==2.13.0

.PHONY: install demo test test-slow test-clusters lint

install: $(VENV)/.installed

demo: $(VENV)/.installed
	$(BIN)/raytst demo

test: $(VENV)/.developed
	$(BIN)/pytest -m "not slow and not isolated and not long"

test-slow: $(VENV)/.developed
	$(BIN)/pytest -m slow

test-clusters: $(VENV)/.developed
	tests/isolated $(BIN)/pytest -m "isolated or long"

lint: $(VENV)/.developed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.developed: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev,research]"
	touch $@
