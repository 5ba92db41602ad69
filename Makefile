PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin

.PHONY: setup demo test lint lowest docs

setup: .venv/installed-$(EXTRAS)

.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

demo: setup
	$(BIN)/cvi-batch run jobs/demo.toml

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest: setup
	.ci/lowest

docs: setup
	$(BIN)/python docs/make_settings.py
