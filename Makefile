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
	@if $(BIN)/python -m cvi_batch.features.weights; then \
		$(BIN)/cvi-batch score out/demo/uploads --out out/demo/worklist && \
		echo "Open out/demo/worklist/report.html, or work the list with: $(BIN)/cvi-batch review out/demo/worklist"; \
	else echo "So the demo leaves out the default model. See out/demo/scores/report.html."; fi

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --max-worker-restart 0

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest: setup
	.ci/lowest

docs: setup
	$(BIN)/python docs/make_settings.py
