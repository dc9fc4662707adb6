PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo ui test lint docs bench wheel constraints

demo: .venv/installed
	$(BIN)/scenebench demo

ui: .venv/installed
	$(BIN)/scenebench ui data/demo

test: .venv/installed
	$(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/reference.py

bench: .venv/installed
	$(BIN)/python benchmarks/all.py $(ARGS)

wheel: .venv/installed
	.ci/wheel

constraints: $(BIN)/uv
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install -q --compile-bytecode --python .venv --constraint constraints.txt --editable '.[dev]'
	touch $@
