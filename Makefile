PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint

demo: $(VENV)/.package
	rm -rf build/demo && mkdir -p build/demo
	cd build/demo && "$(BIN)/posterity" example calibration > /dev/null
	cd build/demo/calibration && "$(BIN)/posterity" fit line.stan standards.csv --seed 1

test: $(VENV)/.tools
	"$(BIN)/pytest" -q -n auto --dist loadfile

lint: $(VENV)/.tools
	"$(BIN)/ruff" format --check .
	"$(BIN)/ruff" check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/pip" install -q --disable-pip-version-check -e .
	"$(BIN)/python" -m compileall -q src
	touch $@

$(VENV)/.tools: $(VENV)/.package
	"$(BIN)/pip" install -q --disable-pip-version-check -e ".[test,lint]"
	touch $@
