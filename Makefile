# TORCH chooses the build, as in: TORCH='torch==2.13.0' make test
TORCH ?= torch
PYTHON ?= python3
BIN := .venv/bin
# The stamp's name depends on TORCH, so that choosing another build installs it.
INSTALLED := .venv/installed-$(shell printf '%s' '$(TORCH)' | cksum | cut -d' ' -f1)

.PHONY: properties test lint

properties: $(INSTALLED)
	$(BIN)/pytest properties/ $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest tests/ examples/ -n auto --dist worksteal $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(foreach word,$(TORCH),'$(word)')
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	rm -f .venv/installed-*
	touch $@
