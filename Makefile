# A thin front for CMake. `make` builds; `make test` and `make demo` first install what is missing.
BUILD ?= build
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory

NESTOR := $(abspath $(BUILD))/nestor
BENCH := $(BUILD)/venv/bin/python -B bench
MPIRUN := $(CURDIR)/scripts/launch-ranks

.PHONY: all develop test demo bundle lint format clean python-tools \
        bench-quality bench-speed bench-network bench-scaling bench-cluster bench-gpu \
        bench-policies bench-policy-speed bench-answers bench-filtering bench-choosing bench-learning bench-solving

all:
	@scripts/packages --list build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS) --target nestor nestor-cuda nestor-pde

develop:
	@scripts/packages --install build test
	@cmake -S . -B $(BUILD) --log-level=WARNING -DNESTOR_DEVELOP=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)

test: develop
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

demo:
	@scripts/packages --install build
	@$(MAKE) all
	@rm -rf $(BUILD)/demo
	$(NESTOR) example pendulum $(BUILD)/demo
	cd $(BUILD)/demo && $(MPIRUN) 2 $(NESTOR) train pendulum.yaml
	cd $(BUILD)/demo && $(MPIRUN) 2 $(NESTOR) evaluate pendulum.yaml --policy pendulum.train.h5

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

bench-quality bench-policies bench-speed bench-policy-speed bench-scaling bench-cluster bench-answers \
        bench-filtering bench-choosing bench-learning: \
        bench-%: all python-tools
	$(BENCH)/$(subst -,_,$*).py --nestor $(NESTOR)

# With whichever JAX is installed, since it must match the machine's CUDA.
bench-gpu: all
	python3 -B bench/gpu.py --nestor $(NESTOR)

bench-solving: develop python-tools
	$(BENCH)/solving.py --nestor $(NESTOR)

bench-network: develop
	$(BUILD)/bench/network_rate

clean:
	rm -rf $(BUILD)
