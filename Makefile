# Needs only Python 3.11 or later and make. Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
# pyenv hides a version until it is named. Without any, uv downloads one.
PYTHON312 ?= $(shell PYENV_VERSION=3.12 python3.12 -c 'import sys; print(sys.executable)' 2>/dev/null)
DATA ?= ../shared/data
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode
KERNELS := src/monocf/compiled.py src/monocf/features/intervals.py src/monocf/models/forest.py $(wildcard src/monocf/search/*.py)

.PHONY: demo test lint bench lock

demo: $(VENV)/runtime $(VENV)/kernels
	$(BIN)/monocf demo

test: $(VENV)/everything $(VENV)/kernels
	$(BIN)/pytest -n auto --dist loadgroup $(TESTS)

lint: $(VENV)/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/everything $(VENV)/kernels .venv-rivals/installed
	$(BIN)/python -m benchmarks.compare --data $(DATA) -o build/bench

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/runtime: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --constraint requirements.lock --editable '.[serve]'
	touch $@

$(VENV)/everything: $(VENV)/runtime
	$(INSTALL) --requirement requirements.lock
	touch $@

# numba's cache notices a change to a kernel's own file, but not to the kernels that it calls.
$(VENV)/kernels: $(KERNELS) | $(BIN)/uv
	if [ -e $@ ]; then find src -name '*.nb[ic]' -delete; fi
	touch $@

# The rivals need Python 3.12, and one of them pins versions that it does not need.
.venv-rivals/installed: benchmarks/rivals/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(or $(PYTHON312),3.12) .venv-rivals
	$(BIN)/uv pip install --quiet --python .venv-rivals/bin/python --no-deps --compile-bytecode --requirement $<
	touch $@
