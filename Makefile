# `make run ARGS="sglang HEAD~10..HEAD"` passes arguments on; so does `make test`.
PYTHON ?= python3
ARGS ?=
# Bytecode is written as modules are first imported, which spares compiling all of torch and Ray.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test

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
	.venv-dev/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# The tests bring a torch. They have an environment of their own so that `make run` never
# measures with it in place of the host's.
.venv-dev/installed: EXTRAS = [dev]
.venv/installed .venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable '.$(EXTRAS)'
	touch $@
