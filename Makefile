# `make run ARGS="sglang HEAD~10..HEAD"` passes arguments on; so do `make test` and `make test-gpu`.
# With SLOW=1, those two also run the tests that are marked `slow`.
PYTHON ?= python3
ARGS ?=
SLOW ?=
UNLESS_SLOW = $(if $(filter 1,$(SLOW)),, and not slow)
# Bytecode is written as modules are first imported, which spares compiling all of torch and Ray.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-gpu

run: .venv/installed
	.venv/bin/kernreg run $(ARGS)
	@echo 'For kernreg and asv on your PATH: . .venv/bin/activate'

test: export PATH := $(PATH):$(CURDIR)/.kernreg/tools/bin
test: .venv-dev/installed
	-tests/tools.sh
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/lint-imports --no-cache
	.venv-dev/bin/mypy
	.venv-dev/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not gpu$(UNLESS_SLOW)" $(ARGS)

# This target installs nothing, so that it works offline. Without .venv-dev it uses $(PYTHON), which
# must then have torch, kernreg, hypothesis, pytest, pytest-timeout and pytest-xdist.
# The second group runs even if the first fails. Status 5 means that ARGS selects none of a group.
GPU_PYTHON ?= $(if $(wildcard .venv-dev/bin/pytest),.venv-dev/bin/python,$(PYTHON))
GPU_TESTS ?= $(shell grep -l 'mark\.gpu' tests/test_*.py)
GPU_PYTEST = $(GPU_PYTHON) -m pytest $(GPU_TESTS) --durations=15
test-gpu: export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu:
	$(GPU_PYTHON) -c 'from kernreg.environment.machine import Machine as M; assert M.detect().gpu, "no GPU"'
	status=0; \
	$(GPU_PYTEST) -n 12 --dist loadgroup -m "gpu and not alone$(UNLESS_SLOW)" $(ARGS) || [ $$? = 5 ] || status=1; \
	$(GPU_PYTEST) -m "gpu and alone$(UNLESS_SLOW)" $(ARGS) || [ $$? = 5 ] || status=1; \
	exit $$status

# The tests bring a torch. They have an environment of their own so that `make run` never
# measures with it in place of the host's.
.venv-dev/installed: EXTRAS = [dev]
.venv/installed .venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable '.$(EXTRAS)'
	touch $@
