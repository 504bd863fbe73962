# `make help` lists the targets.
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null || echo .boot/bin/uv)
EXTRAS := anthropic,mistral,ollama,dask,s3,parquet
export TIKTOKEN_CACHE_DIR ?= $(CURDIR)/.cache/tiktoken
export DO_NOT_TRACK := 1

.PHONY: help install demo test check format constraints

help: ## List the targets
	@grep -hE '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/' | expand -t 14

install: .venv/installed ## Build .venv, fetching uv if it is missing

demo: install ## Run twenty strategies on the simulator, through the flow
	$(BIN)/cachebench live --config examples/demo.toml

test: install encodings ## Run the tests, offline
	$(BIN)/pytest -n auto

check: install ## Check format, lint, types and import rules
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Format and fix what can be fixed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

constraints: | $(UV) ## Pin the newest versions that pyproject.toml allows
	$(UV) pip compile --quiet --universal --python-version 3.12 --all-extras --group dev --group real \
		--no-header --no-annotate --upgrade pyproject.toml -o constraints.txt

.PHONY: encodings
encodings: install
	@$(BIN)/python scripts/fetch_encodings.py "$(UV)" "$(TIKTOKEN_CACHE_DIR)"

.venv/installed: pyproject.toml constraints.txt | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet --python '>=3.12' .venv
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[$(EXTRAS)]' --group dev
	touch $@

.boot/bin/uv:
	python3 -m venv .boot
	.boot/bin/pip install --quiet uv
