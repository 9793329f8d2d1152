# Each target sets up what it needs in .venv, which borrows the torch that $(PYTHON) already has.
# To have pip fetch one instead, name it: make test TORCH=torch==2.11.0
PYTHON ?= python3
VENV ?= .venv
TORCH ?=
TESTED_TORCH := torch==2.13.0

RUN := $(VENV)/bin/python
INSTALL := $(RUN) -m pip install --quiet
FIND_TORCH := import importlib.util, pathlib; found = importlib.util.find_spec("torch"); \
	found and print(f"import site; site.addsitedir({str(pathlib.Path(found.origin).parents[1])!r})")

.PHONY: demo test bench

demo: $(VENV)/installed
	$(RUN) -m torchtopic demo

# Test processes share the cores, so idle threads should sleep and not spin.
test: $(VENV)/installed-test
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports
	OMP_WAIT_POLICY=passive $(RUN) -m pytest -q -n 2

bench: $(VENV)/installed
	$(INSTALL) --group bench
	$(RUN) -m benchmarks $(or $(NAME),lda)

$(VENV)/installed: pyproject.toml $(if $(TORCH),FORCE)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
ifeq ($(TORCH),)
	$(PYTHON) -c '$(FIND_TORCH)' > "$$($(RUN) -c 'import site; print(site.getsitepackages()[0])')/torch-home.pth"
	$(RUN) -c 'import torch' >/dev/null 2>&1 || $(INSTALL) '$(TESTED_TORCH)'
else
	$(INSTALL) '$(TORCH)'
endif
	$(INSTALL) --editable .
	touch $@

# The tools' commands must be in $(VENV) itself, even where the borrowed packages have them.
$(VENV)/installed-test: $(VENV)/installed
	$(INSTALL) --ignore-installed --group tools
	$(INSTALL) --group test
	$(RUN) -c 'import triton' 2>/dev/null || $(INSTALL) --group triton
	touch $@

FORCE:
