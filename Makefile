BIN := .venv/bin
UV := .uv/bin/uv
PYTHON_VERSION := $(shell cat .python-version)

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

constraints: $(UV)
	$(UV) pip compile -q pyproject.toml --extra dev --universal --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate -o constraints.txt $(ARGS)

# Any Python can install uv, which then finds or downloads the one that .python-version names.
$(UV):
	python3 -m venv .uv
	.uv/bin/python -m pip install -q uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv -q --clear --python $(PYTHON_VERSION) .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt | $(UV)
	$(UV) pip install -q --compile-bytecode --python .venv --constraint constraints.txt --editable '.[dev]'
	touch $@
