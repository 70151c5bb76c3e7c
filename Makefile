PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# The packages whose array annotations are checked as the tests run.
SHAPED := shorttext_jax,pacs_jax,gcn_jax

.PHONY: install quickstart check test lint

install: $(INSTALLED)

$(INSTALLED): requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

quickstart: $(INSTALLED)
	$(BIN)/python -m launch.quickstart

check: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow"

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal -p tests.shapes --jaxtyping-packages=$(SHAPED),tests.shapes.checked

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
