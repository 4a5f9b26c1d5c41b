PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-slow install lint schema methods calibration bench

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
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "prestudy needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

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

# After an edit to fitting code: check that the numbers stay, or that the method's version rose,
# and record the code as released, so that the edit itself refits nothing.
methods: install
	$(BIN)/python tests/pinned_methods.py

calibration: install
	$(BIN)/python tests/calibration.py
	$(BIN)/python tests/calibration.py --engine laplace --reps 500

bench: install
	$(BIN)/python benchmarks/side_by_side.py
	$(BIN)/python benchmarks/bayes_factors.py
	$(BIN)/python benchmarks/overhead.py
