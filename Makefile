PYTHON ?= python$(shell cat .python-version)
EXTRAS ?= dev
BIN := .venv/bin

.PHONY: setup demo test lint lowest docs

setup: .venv/installed-$(EXTRAS)

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/installed-%: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

demo: setup
	$(BIN)/cvi-batch run jobs/demo.toml

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --max-worker-restart 0

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest: setup
	.ci/lowest

docs: setup
	$(BIN)/python docs/make_settings.py
