PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
EXTRAS ?= dev,minari
BIN := $(abspath $(VENV))/bin
BIOME_VERSION = 2.6.11
BIOME := $(VENV)/biome-$(BIOME_VERSION)/node_modules/.bin/biome
FIREFOX := $(abspath $(VENV))/firefox

# Ray asks cloud metadata addresses where it runs unless HOME holds a ray_bootstrap_config.yaml,
# and pyarrow's S3 client asks too. A scratch HOME also keeps ~/ray_results clean.
OFFLINE = home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && \
	echo '{}' > "$$home/ray_bootstrap_config.yaml" && \
	HOME="$$home" RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 \
	AWS_EC2_METADATA_DISABLED=true PATH="$(BIN):$$PATH:$(FIREFOX)/bin"

LATEST_RUN = "$$(ls -dt runs/PPO_*/ | head -n 1)"

.PHONY: demo test test-long test-all test-oldest bench docs lint install

demo: install
	@$(OFFLINE) rllib-tools train configs/quickstart.yaml
	@echo
	@$(OFFLINE) rllib-tools compare $(LATEST_RUN)
	@echo
	@$(OFFLINE) rllib-tools ls $(LATEST_RUN) --episodes --where 'not info/is_success' --best -n 3
	@echo
	@$(OFFLINE) rllib-tools report $(LATEST_RUN) -o runs/report.html
	@echo
	@$(OFFLINE) rllib-tools check $(LATEST_RUN)

test: install
	@$(OFFLINE) pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not long and not slow" $(ARGS)

# One at a time, since some of these set timeouts of a few seconds.
test-long: install
	@$(OFFLINE) pytest -q -m "long and not slow" $(ARGS)

test-all: $(VENV)/installed-envs $(if $(shell command -v geckodriver),,$(FIREFOX))
	@$(OFFLINE) pytest -q $(ARGS)

# Without the third-party envs and Minari, which needs numpy 2. Their tests are then skipped.
test-oldest:
	@$(MAKE) test VENV=.venv-oldest CONSTRAINTS=constraints-oldest.txt EXTRAS=dev ARGS='-n 0 -m "" $(ARGS)'

bench: $(VENV)/installed-bench
	@$(OFFLINE) python -m benchmarks $(ARGS)

docs: install
	"$(BIN)/mkdocs" build --strict

lint: install $(BIOME)
	"$(BIOME)" ci --error-on-warnings
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/mypy" --strict

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	@echo "Installing into $(VENV). This takes a few minutes, once."
	@$(PYTHON) -m venv $(VENV)
	@"$(BIN)/pip" install -qq -c $(CONSTRAINTS) -e ".[$(EXTRAS)]"
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	@"$(BIN)/pip" install -qq -c $(CONSTRAINTS) -e ".[$*]"
	@touch $@

# Lints and formats the page's code.
$(BIOME): | $(VENV)/installed
	@npm install --silent --no-audit --no-fund --prefix $(VENV)/biome-$(BIOME_VERSION) \
		@biomejs/biome@$(BIOME_VERSION)

$(FIREFOX): | $(VENV)/installed
	@micromamba create --yes --quiet --prefix $@ --channel conda-forge firefox geckodriver
