PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
OLDEST := .venv-oldest
PEERS := .venv-peers
# The models are small, so processes use the cores better than threads do.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
DEMO_MODEL := HuggingFaceTB/SmolLM2-360M-Instruct

# Packages are installed uncompiled, so without a bytecode cache each process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full test-oldest lint docs bench calibrate results browser

demo: $(INSTALLED) runs/demo.registered.json
	$(BIN)/caseback run $(DEMO_MODEL) --quick --plan runs/demo.toml --out runs/demo

# A plan with settings of its own is exploratory unless it is registered.
runs/demo.registered.json: demo.toml $(wildcard src/caseback/studies/*/*.toml) | $(INSTALLED)
	mkdir -p runs && cp demo.toml runs/ && rm -f $@
	$(BIN)/caseback register runs/demo.toml

test: lint docs browser
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) -m "not slow"

test-full: test test-oldest
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) -m slow

test-oldest: $(OLDEST)/installed browser
	OMP_NUM_THREADS=1 $(OLDEST)/bin/pytest $(PARALLEL) -m "not slow" tests/model tests/engine tests/methods tests/studies

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

bench: $(INSTALLED) $(PEERS)/installed
	$(BIN)/python -m benchmarks
	$(PEERS)/bin/python -m benchmarks peers peers.edges

calibrate: $(INSTALLED)
	$(BIN)/python -m calibration

# A finished run is kept, and an interrupted one resumes. The first model leads the page.
LEAD := HuggingFaceTB/SmolLM2-1.7B-Instruct
OTHERS := HuggingFaceTB/SmolLM2-360M EleutherAI/pythia-410m EleutherAI/pythia-160m openai-community/gpt2
LEAD_RUN := runs/results/$(notdir $(LEAD))
results: demo
	set -e; for budget in clocks "inside --quick"; do \
		$(BIN)/caseback run $(LEAD) --dtype bfloat16 --study $$budget --out $(LEAD_RUN); done
	set -e; for model in $(OTHERS); do $(BIN)/caseback run $$model --quick --out runs/results/$${model#*/}; done
	$(BIN)/python -m replication $(LEAD_RUN) runs/demo $(addprefix runs/results/,$(notdir $(OTHERS)))

# The system's Chromium where there is one or apt can add it; otherwise Playwright's own.
browser: $(INSTALLED)
	@command -v chromium >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
		|| $(BIN)/playwright install chromium

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

# TransformerLens holds transformers to an older version than development uses.
$(PEERS)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --no-compile --editable . nnsight==0.8.1 transformer-lens==4.5.0 \
		$$(grep '^torch==' constraints.txt)
	touch $@

$(OLDEST)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet --no-compile --editable . hypothesis peft playwright protobuf pytest pytest-xdist sentencepiece \
		transformers==5.17.0 $$(grep '^torch==' constraints.txt)
	touch $@
