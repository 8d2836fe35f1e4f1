# Needs only Python 3.11 or newer. Each target sets up what it needs in .venv.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
EDITABLE := --editable . --config-settings editable_mode=strict
RESOLVE := $(BIN)/uv pip compile --python $(BIN)/python --no-header --no-annotate
QUICK = pytest --quick --numprocesses 3 --dist worksteal $(ARGS)

# The editable install links each file, so it is made again whenever the list of files changes.
PARTS := cli evaluation models service strategies
LINKED := build/.linked-$(firstword $(shell \
	{ pwd; find $(PARTS) -type f -not -path '*/__pycache__/*' | sort; } | cksum))

.PHONY: help demo quick test lint lowest beside peers constraints clean

help:
	@echo "make demo         run the whole loop on support tickets (ARGS=... for askwise demo)"
	@echo "make quick        run the tests that need no broker, browser or download"
	@echo "make test         run all the tests (ARGS=... for pytest)"
	@echo "make lint         check style, types and imports"
	@echo "make lowest       run make quick's tests on the lowest versions that pyproject.toml allows"
	@echo "make beside       check that askwise resolves beside the newest text libraries"
	@echo "make peers        install what benchmarks/ compares with"
	@echo "make constraints  pin the newest versions in constraints.txt"
	@echo "make clean        remove .venv and what was built"

demo: $(LINKED)
	$(BIN)/askwise demo $(ARGS)

quick: $(LINKED) .venv/.tools
	$(BIN)/$(QUICK)

test: $(LINKED) .venv/.tools .venv/.torch
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(LINKED) .venv/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Resolved first without the development tools, which have no lower bounds.
# PyTorch is left out, as it takes gigabytes and no quick test uses it.
# An old Starlette's test client needs httpx.
lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	echo sentence-transformers >build/heavy.txt
	$(RESOLVE) pyproject.toml --all-extras --resolution lowest-direct --excludes build/heavy.txt \
		>build/lowest.txt
	$(BIN)/uv pip install --quiet --python build/lowest --editable . --group dev httpx \
		--requirement build/lowest.txt
	build/lowest/bin/$(QUICK)

# Left free, a resolver ends a conflict by going back to ancient releases. So the libraries are
# held at the versions that they get without askwise. Nothing is installed.
NEIGHBOURS := transformers sentence-transformers setfit model2vec
beside: $(BIN)/uv
	@mkdir -p build
	printf '%s\n' $(NEIGHBOURS) | $(RESOLVE) - | grep $(NEIGHBOURS:%=-e ^%==) >build/beside.txt
	$(RESOLVE) pyproject.toml build/beside.txt --all-extras >/dev/null

peers: $(LINKED)
	$(PIP) --group benchmarks

# Run this after a change of dependencies. UPGRADE= keeps the pins that still fit.
UPGRADE ?= --upgrade
constraints: $(BIN)/uv
	$(RESOLVE) pyproject.toml --all-extras --group dev --group benchmarks --group fuzz \
		$(UPGRADE) --quiet --universal --python-version 3.11 --output-file constraints.txt

clean:
	rm -rf .venv build dist *.egg-info

# A .venv that uv made has no pip, and dependency groups need pip 25.1.
.venv/.pip:
	@test -n "$(PYTHON)" || { echo "askwise needs Python 3.11 or newer: set PYTHON=..." >&2; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip >/dev/null
	$(PIP) 'pip>=25.1'
	@touch $@

$(BIN)/uv: | .venv/.pip
	$(PIP) uv

$(LINKED): pyproject.toml constraints.txt .venv/.pip
	@echo "Installing askwise into .venv; the first time takes a minute or two."
	@$(PIP) setuptools
	@PYTHONWARNINGS=ignore $(PIP) --no-build-isolation $(EDITABLE)
	@rm -f build/.linked-*
	@touch $@

.venv/.tools: pyproject.toml constraints.txt .venv/.pip | $(LINKED)
	$(PIP) --group dev
	@touch $@

.venv/.torch: constraints.txt | .venv/.tools
	$(PIP) --no-compile sentence-transformers
	@touch $@
