PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-real lint docs bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/undermark demo

test: install
	$(BIN)/pytest -q

test-real: install
	$(BIN)/pytest -q -m real

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python docs/commands.py

bench: install
	$(BIN)/python benchmarks/commands $(ONLY)
