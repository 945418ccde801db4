# Every target sets up what it needs, in $(VENV). See docs/install.md.

VENV ?= .venv
# auto, cuda13, cuda12, rocm or none
GPU ?= auto
# Processes for the tests; 0 runs the tests in pytest's own.
JOBS ?= 2
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)

bin := $(VENV)/bin
python = $(or $(PYTHON),$(error Python 3.11 or later is needed; name it with PYTHON=/path/to/python))
bootstrap = $(python) scripts/bootstrap.py --venv "$(VENV)" --gpu $(GPU)
pytest := "$(bin)/python" -m pytest
# In the order of the files, which starts the long tests of Ray early.
by_file = -n $(JOBS) --dist loadfile --no-loadscope-reorder
slow = $(pytest) -m "slow and not matrix" $(by_file)

# The tests start Python hundreds of times, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-stories test-fleets test-kernels test-clusters test-matrix \
	test-amd test-links lint test-install test-cuda12 test-oldest setup setup-dev tools

run: setup
	"$(bin)/fleetbench" submit --all-nodes $(ARGS)
	@echo "To have the command on your PATH: . $(bin)/activate" >&2

test: setup-dev
	$(pytest) $(by_file) $(ARGS)

# The slow tests, in four parts. Those of kernels and fleets only compute, and have no deadline.
kernels := tests/emulator tests/kernels
fleets := tests/aggregator/rules tests/aggregator/reports $(wildcard tests/aggregator/test_*.py) \
	$(filter-out %/test_holds.py,$(wildcard tests/jobs/test_*.py)) tests/schedulers tests/notify \
	tests/schemas tests/cli/test_narrow_screen.py tests/cli/test_reports.py
clusters := tests/agent/cluster tests/services tests/faults tests/agent/wheels \
	tests/cli/test_unattended.py
.NOTPARALLEL:
test-slow: test-stories test-fleets test-kernels test-clusters

test-stories: setup-dev
	$(slow) $(addprefix --ignore=,$(kernels) $(fleets) $(clusters)) $(ARGS)

test-fleets: setup-dev
	$(slow) $(fleets) $(ARGS)

test-kernels: setup-dev
	$(slow) $(kernels) $(ARGS)

# A cluster starts many processes at once, which must not make another cluster miss a deadline.
test-clusters: setup-dev
	$(slow) --split-cores $(clusters) $(ARGS)

# The other targets take a covering set. This has every kernel for every architecture, and the
# further seeds and variants of other tests.
test-matrix: setup-dev
	$(pytest) -m "" $(by_file) $(kernels) $(ARGS)
	$(pytest) -m matrix $(by_file) --split-cores $(addprefix --ignore=,$(kernels)) $(ARGS)

# For the owner of a Navi4 card. Without one it fails, rather than pass by skipping.
test-amd: GPU = rocm
test-amd: setup-dev
	TEST_BACKEND=hip $(pytest) -m amd --require-cards $(ARGS)

# For the owner of two or more GPUs. It installs the NCCL that goes with the CUDA extra, if any.
pip := "$(bin)/python" -m pip --quiet --disable-pip-version-check
test-links: setup-dev
	! $(pip) show nvidia-cublas 2>/dev/null || $(pip) install nvidia-nccl-cu13
	! $(pip) show nvidia-cublas-cu12 2>/dev/null || $(pip) install nvidia-nccl-cu12
	TEST_LINKS=1 $(pytest) -m "" tests/gpu/test_link*.py --require-cards $(ARGS)

lint: setup-dev
	"$(bin)/ruff" check
	"$(bin)/ruff" format --check
	"$(bin)/mypy"
	"$(bin)/mypy" scripts
	"$(bin)/lint-imports"

test-install: setup-dev
	$(pytest) -m install -n $(JOBS) $(ARGS)

# NVRTC 13 cannot compile for a V100, and the two releases cannot share an environment. The kernels
# of `make test` are compiled again, since users with an older driver get this compiler.
test-cuda12:
	$(python) -m venv "$(VENV)/cuda12"
	"$(VENV)/cuda12/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check \
		-c pins/common.txt -c pins/cuda12.txt cuda-bindings nvidia-cuda-nvrtc-cu12 \
		hypothesis ml_dtypes numpy pytest pytest-timeout xxhash
	"$(VENV)/cuda12/bin/python" -m pytest tests/kernels/test_compile.py -m "nvrtc12 or not slow" \
		-k "registers or packed or audit" $(ARGS)

# These run again under the oldest dependencies. Between them they reach each rule, view and report
# in DuckDB, Parquet in PyArrow, the readers of other people's files, the arithmetic, and Typer.
version_bound := tests/aggregator/importers tests/aggregator/rules tests/aggregator/test_database.py \
	tests/aggregator/test_prune.py tests/aggregator/store/test_parquet.py tests/cli/test_app.py \
	tests/cli/test_html.py tests/cli/test_reports.py tests/jobs/test_cron.py tests/released \
	tests/test_docs.py tests/test_guide.py
# The oldest Ray cannot be kept to loopback, so it runs only in a network of its own.
oldest := "$(VENV)/oldest/bin/python"
test-oldest:
	$(python) -m venv "$(VENV)/oldest"
	$(oldest) -m pip install --quiet --no-compile --disable-pip-version-check \
		-c pins/oldest.txt --editable . hypothesis psutil pytest pytest-timeout pytest-xdist
	$(oldest) -m pytest -m slow tests/agent/wheels/test_joining.py $(ARGS)
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh \
		$(oldest) -m pytest $(by_file) $(version_bound) $(ARGS)

setup:
	@$(bootstrap)

setup-dev:
	@$(bootstrap) --level dev

# All that the slow tests can use. Without it, those that need more than Python are skipped.
tools:
	@$(bootstrap) --level tools
	@scripts/tools.sh "$(VENV)/tools"
