# Every target installs what it needs first. Only Python 3.11+ and make are assumed.

VENV ?= .venv
BIN := $(VENV)/bin
# The first that suits. From 3.15 on, orjson is built from source and one checkpointer is missing.
PYTHON ?= $(shell for last in 14 99; do for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name -c "import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, $$last))" 2>/dev/null \
	&& echo $$name && break 2; done; done)
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Test processes. Each starts servers of its own, so more than this gains little.
JOBS ?= 3

.PHONY: help install demo test lint test-model test-wheel chaos drills lab bench constraints

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "  make %-12s %s\n", $$1, $$2}'

install: $(VENV)/.installed ## Create .venv, with .venv/bin/tocsin

demo: install $(if $(findstring --local-model,$(ARGS)),$(VENV)/.installed-local-model) ## Run the whole stack on sample incidents (ARGS=--exit to end with the last)
	@$(BIN)/tocsin demo $(ARGS)

test: $(VENV)/.installed-dev ## Run the tests (ARGS goes to pytest)
	$(BIN)/python -m testsupport.programs
	@# Hundreds of processes start, and under PYTHONDONTWRITEBYTECODE each would compile it all.
	@$(BIN)/python -m compileall -q $(dir $(wildcard */__init__.py))
	@# Reordered, the files with few tests would come last, and those are the slowest.
	$(BIN)/python -m pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-model: $(VENV)/.installed-dev ## Drive a real local model (downloads about 1 GB once)
	$(BIN)/python -m pytest -m model tests/infra/models

test-wheel: $(VENV)/.installed-dev ## Install a wheel and a git URL elsewhere, and run their demos
	$(BIN)/python -m pytest -m wheel tests/distribution

chaos: $(VENV)/.installed-dev ## Kill workers and Redis under load, and count the damage
	$(BIN)/python -m benchmarks.chaos $(ARGS)

drills: $(VENV)/.installed-dev ## Cause outages on real servers, and score the reports (ARGS=--help)
	$(BIN)/python -m benchmarks.drills $(ARGS)

lab: $(VENV)/.installed-dev ## Break workloads on a real Kubernetes node, and try the advice (ARGS=--help)
	$(BIN)/python -m benchmarks.lab $(ARGS)

bench: $(VENV)/.installed-dev ## Measure speed and memory
	$(BIN)/python -m benchmarks.speed $(ARGS)

constraints: $(VENV)/.installed-dev ## Pin the newest versions that pyproject.toml allows
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate --output-file constraints.txt

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Tocsin needs Python 3.11 or later: none is on PATH." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Tocsin into $(VENV) (a minute or two, only this once) ..."
	@$(PIP_INSTALL) -e .
	@touch $@

$(VENV)/.installed-local-model: $(VENV)/.installed
	@echo "Installing what converts a model for llama.cpp (only this once) ..."
	@$(PIP_INSTALL) -e '.[local-model]'
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Tocsin and the development tools into $(VENV) (a few minutes, only this once) ..."
	@$(PIP_INSTALL) -e '.[dev]'
	@touch $(VENV)/.installed $@ $(VENV)/.installed-local-model
