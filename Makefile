PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-long lint deb generated constraints

demo: $(VENV)/.run
	$(BIN)/meterd demo $(ARGS)

# Where Python writes no bytecode, each process that a test starts would compile meterd again.
test: MARKS = not long
test-long: MARKS = long
test test-long: $(VENV)/.dev
	$(BIN)/python -m compileall -q meterd
	$(BIN)/pytest -n auto --dist worksteal -m "$(MARKS)" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy meterd deb
	$(BIN)/lint-imports

# Writes dist/meterd_*.deb for this machine, or for another, as in `make deb DEBIAN=13 ARCH=arm64`.
deb: | $(BIN)/pip
	$(BIN)/python deb/build.py $(DEBIAN:%=--debian %) $(ARCH:%=--arch %) $(ARGS)

# Rewrites the files that are made from the code.
generated: $(VENV)/.run
	for name in $$($(BIN)/meterd schema); do $(BIN)/meterd schema $$name > schemas/$$name.json || exit; done
	$(BIN)/python tools/configuration_keys.py < schemas/config.json > docs/reference/configuration-keys.md

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install -q -e '.[dev]'
	build/pins/bin/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.run
