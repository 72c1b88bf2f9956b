# uv comes from PATH, or is installed with pip into .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
SOURCE := simgate flows stages isaac_tasks
# CI empties this, and lets Python compile only what it imports.
BYTECODE ?= --compile-bytecode
PIN := $(UV) pip compile --quiet --no-header --no-annotate --python-version 3.12
COMPILE := $(PIN) pyproject.toml --group dev
# The longest tests, which mostly overlap others, run only with EXHAUSTIVE=1.
SKIP := $(if $(EXHAUSTIVE),,and not exhaustive)
# Each of the two workers has one core, so a library's own threads would only wait for each other.
TWO_WORKERS := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist worksteal

.PHONY: docs reference records install install-isaac demo retrain mend test test-slow test-lerobot test-install test-manual test-unattended test-cluster test-infra test-isaac lint pins

install: .venv/.installed
install-isaac: .venv-isaac/.installed

demo: install
	.venv/bin/python examples/demo.py .demo

retrain: install
	.venv/bin/python examples/retrain.py .retrain

# Another name for `retrain`.
mend: retrain

test: install
	$(TWO_WORKERS) -m "not slow and not isaac and not install and not manual and not unattended and not cluster and not infra and not lerobot"

test-slow: install
	$(TWO_WORKERS) -m "slow $(SKIP)"

test-install: install
	UV="$(abspath $(UV))" .venv/bin/pytest -m "install $(SKIP)"

test-manual: install
	UV="$(abspath $(UV))" .venv/bin/pytest -m "manual $(SKIP)"

test-unattended: install
	.venv/bin/pytest -m "unattended $(SKIP)"

test-cluster: install
	.venv/bin/pytest -m "cluster $(SKIP)"

test-infra: install .tools/infra/bin/weed
	PATH="$(CURDIR)/.tools/infra/bin:$$PATH" .venv/bin/pytest -m "infra $(SKIP)"

test-lerobot: install .venv-lerobot/.installed
	.venv/bin/pytest -m "lerobot $(SKIP)"

test-isaac: install-isaac
	.venv-isaac/bin/pytest -m "isaac $(SKIP)"

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --strict $(SOURCE) examples benchmarks infra --exclude examples/t1
	.venv/bin/mypy --strict examples/t1  # Its modules have the names of the Go2's.
	.venv/bin/mypy --strict docs/generate
	.venv/bin/lint-imports

docs: install
	.venv/bin/zensical build --strict

reference: install
	.venv/bin/python docs/generate
	.venv/bin/simgate scenarios schema > docs/scenario.schema.json

records: reference
	.venv/bin/python -m tests.support.reference_episodes
	.venv/bin/python -m tests.support.stored_names
	.venv/bin/python -m tests.support.conformance

# omniverseclient is proprietary, and local assets do not need it. opencv-python would overwrite its headless build.
pins: | $(UV)
	$(COMPILE) --universal --extra meaning --extra ray --extra services -o requirements/dev.txt
	$(COMPILE) --python-platform x86_64-manylinux_2_36 --extra isaac --extra ray --no-emit-package omniverseclient -o requirements/isaac.txt
	$(PIN) --python-platform x86_64-manylinux_2_36 requirements/lerobot.in --no-emit-package opencv-python -o requirements/lerobot.txt

.venv/.installed: requirements/dev.txt
.venv-isaac/.installed: requirements/isaac.txt
.venv/.installed .venv-isaac/.installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing $(@D)
	$(UV) pip sync --quiet --python $(@D) $(BYTECODE) $(filter requirements/%,$^)
	$(UV) pip install --quiet --python $(@D) --no-deps --editable .
	$(@D)/bin/python -m compileall -q $(SOURCE)
	touch $@

.venv-lerobot/.installed: requirements/lerobot.txt | $(UV)
	$(UV) venv --quiet --allow-existing $(@D)
	$(UV) pip sync --quiet --python $(@D) $<
	touch $@

# pyenv refuses to run where .python-version names a version that it lacks, so this runs outside the checkout.
.tools/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/pip install --quiet "uv>=0.8"

.tools/infra/bin/weed:
	@command -v micromamba >/dev/null || { echo "This needs micromamba, to install from conda-forge."; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/infra" --channel conda-forge seaweedfs=4.18 docker-compose actionlint
