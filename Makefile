# Each target installs what it needs into $(VENV). Only Python 3.11 or later and make are required.
# Tests that need Node.js or Chromium skip, with a reason, where those are absent.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(VENV)/uv/bin/uv
LOCKED := pyproject.toml requirements.lock

# $(call install,environment,requirements)
install = $(UV) venv --quiet --allow-existing --python $(VENV)/uv/bin/python $(1) && \
	$(UV) pip install --quiet --python $(1)/bin/python $(2)
PINNED := --constraint requirements.lock

# Without cached bytecode, each test that starts a process would compile the SDKs afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-oldest lint demo bench docs lock

test: $(VENV)/.all tests/reach/node/node_modules
	$(BIN)/pytest -q -n auto $(ARGS)

# The oldest versions that pyproject.toml declares, and no framework.
test-oldest: | $(UV)
	$(call install,$(VENV)/oldest,--resolution lowest-direct --editable '.[all]' --group oldest)
	$(VENV)/oldest/bin/pytest -q -n auto tests/core tests/plugin tests/wire tests/explore $(ARGS)

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --exclude '/test' docs/examples/session_runner docs/examples/conversation_queue docs/examples/demo
	$(BIN)/lint-imports --no-cache

demo: $(VENV)/.demo
	$(BIN)/pytest -q -s --durations=1 -W ignore::pytest.PytestConfigWarning docs/examples/demo

bench: $(VENV)/.bench tests/bench/node/node_modules
	$(VENV)/bench/bin/python -m tests.bench $(ARGS)

docs: $(VENV)/.all
	$(BIN)/mkdocs build --strict

lock: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group bench pyproject.toml --output-file requirements.lock

$(UV):
	$(PYTHON) -m venv $(VENV)/uv
	$(VENV)/uv/bin/pip install --quiet uv

$(VENV)/.demo: $(LOCKED) | $(UV)
	$(call install,$(VENV),$(PINNED) --editable '.[openai]')
	touch $@

$(VENV)/.all: $(LOCKED) | $(UV)
	$(call install,$(VENV),$(PINNED) --editable '.[all]' --group dev)
	touch $@

$(VENV)/.bench: $(LOCKED) | $(UV)
	$(call install,$(VENV)/bench,$(PINNED) --editable '.[all]' --group bench)
	touch $@

%/node_modules: %/package.json
	if command -v npm >/dev/null; then npm install --prefix $* --no-audit --no-fund --no-save --silent && touch $@; fi
