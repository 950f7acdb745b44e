# Each target makes its own environment, and needs only Python 3.11 or later.
# To pick an interpreter: make demo PYTHON=python3.13

NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p $(NEW_ENOUGH) 2>/dev/null && echo $$p && exit; done; echo python3)
INSTALL := -m pip install --quiet --disable-pip-version-check
# More than two cores' worth, since the tests of faults mostly wait.
PYTEST_OPTIONS := -n 4 --dist loadfile --no-loadscope-reorder
# Without cached bytecode, each of the tests' hundreds of processes would compile toolq anew.
unexport PYTHONDONTWRITEBYTECODE
CONSOLE_LINT := tests/orchestrator/console/lint
CORE_TOOLS := django hypothesis numpy pandas pytest pytest-xdist
CORE_TESTS := tests/jobs/test_loop.py tests/jobs/test_events.py tests/upgrade tests/orchestrator/api \
	tests/clients/test_commands.py tests/workers/test_running.py tests/test_settings.py tests/testing \
	tests/store/test_statements.py

.PHONY: help demo test test-lowest lint lint-console chaos mcp-conformance bench constraints constraints-lowest clean

help:
	@echo "make demo                run one example job through a private toolq"
	@echo "make test                run the tests; ARGS='-k reload' passes options to pytest"
	@echo "make test-lowest         run the core of the tests on the lowest versions of the dependencies"
	@echo "make lint                check style, types and layering"
	@echo "make lint-console        check the console's JavaScript against the API; it needs Node 22"
	@echo "make chaos               run jobs under random faults; SEED and FAULTS choose them"
	@echo "make mcp-conformance     run the MCP conformance tool against /mcp; it needs Node 22"
	@echo "make bench               run the benchmarks; ARGS passes options"
	@echo "make constraints         pin the newest versions of all dependencies"
	@echo "make constraints-lowest  pin each dependency at its floor in pyproject.toml"
	@echo "make clean               remove the environments"

demo: .venv-demo/ready
	@.venv-demo/bin/toolq demo

test: .venv/ready
	.venv/bin/pytest $(PYTEST_OPTIONS) $(ARGS)

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest $(PYTEST_OPTIONS) $(CORE_TESTS) $(ARGS)

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

lint-console: .venv/ready
	.venv/bin/python $(CONSOLE_LINT)/openapi.py > $(CONSOLE_LINT)/openapi.json
	cd $(CONSOLE_LINT) && npm install --silent --no-audit --no-fund && npm run --silent lint && npm run --silent types

chaos: .venv/ready
	.venv/bin/python -m tests.chaos $(or $(SEED),$(if $(FAULTS),$$$$)) $(FAULTS)

mcp-conformance: .venv/ready
	.venv/bin/python -m tests.orchestrator.mcp.conformance

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(ARGS)

constraints:
	$(call environment,.venv-pins,-e '.[dev]')
	echo "# The versions that are tested. Renew them with: make constraints" > constraints.txt
	.venv-pins/bin/python -m pip freeze --exclude-editable >> constraints.txt
	rm -rf .venv-pins

constraints-lowest:
	mkdir -p .venv-pins
	sed -n '/^dependencies/,/^]/s/^ *"\([^[>]*\).*>=\([^,"]*\).*/\1==\2/p' pyproject.toml > .venv-pins/floors.txt
	$(call environment,.venv-pins,-c .venv-pins/floors.txt -e . $(CORE_TOOLS))
	echo "# The lowest versions that pyproject.toml allows. Renew them with: make $@" > $@.txt
	.venv-pins/bin/python -m pip freeze --exclude-editable >> $@.txt
	rm -rf .venv-pins

clean:
	rm -rf .venv .venv-demo .venv-lowest .venv-bench

.venv-demo/ready: pyproject.toml constraints.txt
	$(call environment,.venv-demo,-c constraints.txt -e .)

.venv/ready: pyproject.toml constraints.txt
	$(call environment,.venv,-c constraints.txt -e '.[dev]')

.venv-lowest/ready: pyproject.toml constraints-lowest.txt
	$(call environment,.venv-lowest,-c constraints-lowest.txt -e . $(CORE_TOOLS))

# Without the constraints, since the systems that toolq is compared with have needs of their own.
.venv-bench/ready: pyproject.toml benchmarks/requirements.txt
	$(call environment,.venv-bench,-e '.[dev]' -r benchmarks/requirements.txt)

define environment
	@$(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { \
		echo "toolq needs Python 3.11 or later, and $(PYTHON) is $$($(PYTHON) -V 2>/dev/null || echo 'older or missing')." >&2; \
		echo "Install one, and name it: make $(MAKECMDGOALS) PYTHON=python3.13" >&2; exit 1; }
	@echo "Installing toolq into $(1)/. This happens once, and takes about a minute."
	@test -x $(1)/bin/pip || $(PYTHON) -m venv $(1)
	@$(1)/bin/python $(INSTALL) $(2)
	@touch $(1)/ready
endef
