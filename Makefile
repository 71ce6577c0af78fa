PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

export ORT_DISABLE_TELEMETRY := 1

.PHONY: run install test lint format bench gpu constraints

run: install ## Train, serve and review the demo.
	$(BIN)/demur demo

install: .venv/installed ## Build .venv with everything in it, at the pinned versions.

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: install ## Time Demur beside its peers. docs/speed.md lists what BENCH may hold.
	$(BIN)/python -m benchmarks.serving $(BENCH)

gpu: install ## Test and time serving on a card.
	$(PIP) --editable '.[gpu]'
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.tensors
	$(BIN)/python -m benchmarks.serving --device cuda --peers Mosec --folder build/bench-gpu

constraints: ## Pin what .venv holds, after installing or upgrading a dependency there.
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Demur needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing Demur and PyTorch into .venv. The first time takes a few minutes."
	$(PIP) --editable '.[text,s3,dev,bench]'
	touch $@
