PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: bench demo test

demo: $(VENV)/installed
	$(BIN)/lapwave demo --overwrite

test: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

bench: $(VENV)/installed .venv-peers/installed .venv-dgl2/installed
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0 -e .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install --quiet torch==2.13.0 -e '.[test]'
	touch $@

# DGL 2.3 is built only for conda, and against an older torch. This needs micromamba.
.venv-dgl2/installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-dgl2 --channel conda-forge \
		python=3.11 dgl=2.3.0 "pytorch=2.3.1=cpu*" scipy pandas pydantic packaging pip
	.venv-dgl2/bin/python -m pip install --quiet --no-deps torchdata==0.7.1
	touch $@

# Later releases of DGL do not import beside this torch, and PyG brings the libraries that DGL needs.
.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch==2.13.0 torch_geometric==2.8.1 pygsp==0.6.1 pandas pyarrow scipy packaging
	.venv-peers/bin/pip install --quiet --no-deps dgl==1.1.3
	touch $@
