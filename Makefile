PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEMO_MODEL := HuggingFaceTB/SmolLM2-360M-Instruct

.PHONY: demo test test-full lint bench calibrate browser

demo: $(INSTALLED)
	$(BIN)/caseback run $(DEMO_MODEL) --quick --out runs/demo

test: lint browser
	$(BIN)/pytest -m "not slow"

test-full: lint browser
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks

calibrate: $(INSTALLED)
	$(BIN)/python -m calibration

# The system's Chromium where there is one or apt can add it; otherwise Playwright's own.
browser: $(INSTALLED)
	@command -v chromium >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
		|| $(BIN)/playwright install chromium

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
