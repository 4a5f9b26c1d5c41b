PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# numba sets these limits. Any Python must be able to read this, however old.
define REFUSE_PYTHON
import platform, sys
if not (3, 11) <= sys.version_info[:2] <= (3, 15):
    sys.exit("prestudy needs Python 3.11 to 3.15, not %d.%d. Name one, as in: make PYTHON=python3.13" % sys.version_info[:2])
if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
    sys.exit("pip has no recent numba for an Intel Python on macOS. See docs/install.md")
endef
export REFUSE_PYTHON

.PHONY: run test test-slow install check-python lint schema calibration bench

run: $(INSTALLED)
	$(BIN)/prestudy run config/config.yaml

test: install
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow

# Python packages into .venv; CmdStan and the compiled programs into the user's cache.
install: $(INSTALLED)
	$(BIN)/python scripts/kernels.py & $(BIN)/python scripts/compile.py && wait $$!

$(INSTALLED): pyproject.toml constraints.txt
	@$(MAKE) --no-print-directory check-python
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

check-python:
	@$(PYTHON) -c "$$REFUSE_PYTHON"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow
	@# Any lint fails but the call for a conda environment: jobs must run the Python that planned them.
	! $(BIN)/snakemake --lint 2>&1 | grep -Ev '^(Using workflow|Lints for| {6}|$$)|Specify a conda'

schema: $(INSTALLED)
	$(BIN)/python -c 'import json; from prestudy.study.schema import json_schema; print(json.dumps(json_schema(), indent=1))' > workflow/study.schema.json

calibration: install
	$(BIN)/python tests/calibration.py
	$(BIN)/python tests/calibration.py --engine laplace --reps 500

bench: install
	$(BIN)/python benchmarks/side_by_side.py
	$(BIN)/python benchmarks/bayes_factors.py
	$(BIN)/python benchmarks/overhead.py
