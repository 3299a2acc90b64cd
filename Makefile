# Needs Python 3.11 or later, make and a C compiler. Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
# pyenv hides a version until it is named. Without any, uv downloads one.
PYTHON312 ?= $(shell PYENV_VERSION=3.12 python3.12 -c 'import sys; print(sys.executable)' 2>/dev/null)
DATA ?= ../shared/data
WORKERS ?= auto
BIN := $(VENV)/bin
BYTECODE ?= --compile-bytecode
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python $(BYTECODE)
ENGINE := setup.py $(wildcard $(addprefix src/monocf/_core/*.,pyx pxd h))
COMPILE := $(BIN)/uv pip compile --quiet --no-header --no-annotate pyproject.toml

.PHONY: demo test test-checked lint ruff check-format cython-lint imports mypy docs bench bench-rivals lock compiler

demo: $(VENV)/engine
	$(BIN)/monocf demo

# Each worker takes a run of neighbouring tests, so that few models are fitted twice and few fixtures set up twice.
test: $(VENV)/everything $(VENV)/engine
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(TESTS)

# The engine's tests, on a build that checks every index and memory access. It needs GCC.
test-checked: $(VENV)/everything $(VENV)/runtime
	MONOCF_CHECKED=1 $(BIN)/python setup.py --quiet build --build-lib build/checked/lib
	PYTHONPATH=build/checked/lib ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		$(BIN)/pytest -n $(WORKERS) --capture=sys $(or $(TESTS),tests/search)

lint: ruff check-format cython-lint imports mypy

ruff: $(VENV)/everything
	$(BIN)/ruff check .

check-format: $(VENV)/everything
	$(BIN)/ruff format --check .

cython-lint: $(VENV)/everything
	@PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd,$(ENGINE))

imports: $(VENV)/everything
	PYTHONPATH=src $(BIN)/lint-imports

mypy: $(VENV)/everything
	$(BIN)/mypy

docs: $(VENV)/everything
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --quiet --strict

bench: $(VENV)/everything $(VENV)/engine
	$(BIN)/python -m benchmarks.speed --data $(DATA) $(OPTIONS)

bench-rivals: $(VENV)/everything $(VENV)/engine .venv-rivals/installed
	$(BIN)/python -m benchmarks.compare --data $(DATA) -o build/bench $(OPTIONS)

lock: $(BIN)/uv
	$(COMPILE) --all-extras --group dev --universal --python-version 3.11 -o requirements.lock
	$(COMPILE) --extra lightgbm --extra catboost --extra pyarrow --python-version 3.11 --resolution lowest-direct -U -o .ci/oldest.lock
	$(COMPILE) --extra lightgbm --extra catboost --extra pyarrow --python-version 3.12 -o .ci/newest.lock

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

compiler: | $(BIN)/uv
	@echo '#include <Python.h>' | $(CC) -E -x c - >/dev/null 2>&1 \
		-I "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" || { \
		echo "monocf's engine is compiled, which needs a C compiler ($(CC)) and Python's headers. To get them:"; \
		echo "  Debian, Ubuntu    sudo apt install build-essential python3-dev"; \
		echo "  Fedora, Red Hat   sudo dnf install gcc python3-devel"; \
		echo "  macOS             xcode-select --install"; \
		echo "  conda             conda install -c conda-forge c-compiler"; \
		exit 1; } >&2

# Installing compiles the engine, so it is up to date afterwards.
$(VENV)/runtime: pyproject.toml requirements.lock | compiler
	$(INSTALL) --constraint requirements.lock --reinstall-package monocf --editable '.[serve]' cython setuptools
	touch $@ $(VENV)/engine

# make looks at this file before the install above touches it, so look again, or a first run would compile twice.
$(VENV)/engine: $(ENGINE) | $(VENV)/runtime
	@[ -e $@ ] && [ -z "$$(find $(ENGINE) -newer $@)" ] || $(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

$(VENV)/everything: requirements.lock | $(BIN)/uv
	$(INSTALL) --requirement requirements.lock
	touch $@

# The rivals need Python 3.12, and one of them pins versions that it does not need.
.venv-rivals/installed: benchmarks/rivals/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(or $(PYTHON312),3.12) .venv-rivals
	$(BIN)/uv pip install --quiet --python .venv-rivals/bin/python --no-deps $(BYTECODE) --requirement $<
	touch $@
