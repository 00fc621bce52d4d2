# A thin front for CMake. `make` builds; `make test` and `make demo` first install what is missing.
BUILD ?= build
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
PYTEST_FLAGS ?=
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory

# Not NESTOR, which would replace the program that a user has exported for the tests.
PROGRAM := $(abspath $(BUILD))/nestor
BENCH := $(BUILD)/venv/bin/python -B bench
MPIRUN := $(CURDIR)/scripts/launch-ranks

# Each takes a build folder. The extra worker uses the time that the others spend waiting.
ctest = ctest --test-dir $1 --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)
pytest = NESTOR_BUILD=$1 PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest tests -q -rfEs -n $$(($(JOBS) + 1)) $(PYTEST_FLAGS)

SCRIPTED := $(addprefix bench-,startup speed filtering policy-speed scaling quality policies answers calibration choosing learning cluster ranks python-calls live greedy)

.PHONY: all develop sanitized test test-all test-sanitized demo bundle lint format clean python-tools \
        bench $(SCRIPTED) bench-odes bench-hierarchical bench-network bench-solving bench-avx2 bench-gpu

all:
	@scripts/packages --list build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS) --target nestor nestor-cuda nestor-pde nestor-signals

develop:
	@scripts/packages --install build test
	@cmake -S . -B $(BUILD) --log-level=WARNING -DNESTOR_DEVELOP=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)

sanitized:
	@$(MAKE) develop BUILD=$(BUILD)-sanitized CMAKE_FLAGS='$(CMAKE_FLAGS) -DNESTOR_SANITIZE=ON'

test: develop
	$(call ctest,$(BUILD)) --label-exclude slow
	$(call pytest,$(BUILD)) -m 'not slow'

test-all: test
	$(call pytest,$(BUILD)) --vacuity --tb=no
	$(call ctest,$(BUILD)) --label-regex slow
	$(call pytest,$(BUILD)) -m slow

test-sanitized: sanitized
	$(call ctest,$(BUILD)-sanitized) --label-regex sanitized
	$(call pytest,$(BUILD)-sanitized) -m sanitized

demo:
	@scripts/packages --install build
	@$(MAKE) all
	@rm -rf $(BUILD)/demo
	$(PROGRAM) example pendulum $(BUILD)/demo
	cd $(BUILD)/demo && $(MPIRUN) 2 $(PROGRAM) train pendulum.yaml
	cd $(BUILD)/demo && $(MPIRUN) 2 $(PROGRAM) evaluate pendulum.yaml --policy pendulum.train.h5

bundle:
	@scripts/packages --install build bundle
	@$(MAKE) all
	@bundle/pack $(BUILD)

lint: develop
	@scripts/packages --install lint python
	@scripts/python-tools $(BUILD)/venv bench/requirements-lint.txt
	scripts/lint $(BUILD)

format:
	git ls-files -z '*.c' '*.h' '*.cu' | xargs -0 clang-format -i

python-tools:
	@scripts/packages --install python
	@scripts/python-tools $(BUILD)/venv bench/requirements-peers.txt

# One after another, as they must not share the machine. Those that need CmdStan or a GPU are
# left out where there is none.
bench:
	for part in bench-network $(SCRIPTED) bench-solving bench-avx2; do $(MAKE) $$part || exit; done
	[ -z "$(CMDSTAN)" ] || $(MAKE) bench-hierarchical
	[ -z "$(SUNDIALS)" ] || $(MAKE) bench-odes
	! nvidia-smi >/dev/null 2>&1 || $(MAKE) bench-gpu

$(SCRIPTED) bench-hierarchical: bench-%: all python-tools
	$(BENCH)/$(subst -,_,$*).py --nestor $(PROGRAM)

# Debian 12's SUNDIALS is built without optimisation, so name another, such as conda-forge's.
bench-odes: all python-tools
	$(BENCH)/odes.py --nestor $(PROGRAM) --sundials "$(or $(SUNDIALS),$(error set SUNDIALS))"

# With whichever JAX is installed, since it must match the machine's CUDA.
bench-gpu: all
	python3 -B bench/gpu.py --nestor $(PROGRAM)

bench-solving: develop python-tools
	$(BENCH)/solving.py --nestor $(PROGRAM)

bench-network: develop
	$(BUILD)/bench/network_rate

# The three headline ratios, with Nestor and its peers all held to AVX2.
bench-avx2: python-tools
	OPENBLAS_CORETYPE=Haswell $(MAKE) bench-network BUILD=$(BUILD)/avx2 CMAKE_FLAGS=-DCMAKE_C_FLAGS=-DNESTOR_WITHOUT_AVX512
	$(BENCH)/speed.py --nestor $(BUILD)/avx2/nestor --avx2
	$(BENCH)/filtering.py --nestor $(BUILD)/avx2/nestor --avx2 volatility

clean:
	rm -rf $(BUILD)
