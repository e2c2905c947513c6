PYTHON ?= /usr/bin/python3
BIN := $(CURDIR)/.venv/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=CI,REQUIRE_PROBES env -u SUDO_UID)
# With it, the agent would start the tests' and demos' workloads as that user.
unexport SUDO_UID

BPF_SOURCES := $(shell find bpf -name '*.[ch]')
SIMULATOR_SOURCES := $(shell find otel_cuda/sim/driver -name '*.[ch]')
C_SOURCES := $(shell find bpf otel_cuda tests benchmarks frameworks -name '*.[ch]' -not -path '*/native/*')
NATIVE := otel_cuda/native
# The stand-ins, and the launcher that Triton compiles.
FRAMEWORK_PACKAGES := build-essential python3-dev
TEST_PACKAGES := $(FRAMEWORK_PACKAGES) git util-linux qemu-system-x86 \
	buildah chromium cpio libbpfcc debian-archive-keyring iproute2 mmdebstrap

UNIT_TESTS := tests/units tests/findings/test_rules.py tests/findings/test_job_rules.py \
	tests/security/test_rules.py tests/correlate/test_join.py -k 'not synthetic'

.PHONY: demo demo-pytorch demo-vllm check test test-matrix test-kernel test-arm64
.PHONY: lint format build generate lock wheel bench soak gpu-check clean

demo: build
	$(AS_ROOT) $(BIN)/otel-cuda demo

demo-pytorch demo-vllm: demo-%: build
	tools/system-packages $(FRAMEWORK_PACKAGES)
	$(AS_ROOT) $(BIN)/python -m frameworks.demo $*

test: build lint
	tools/system-packages $(TEST_PACKAGES)
	$(AS_ROOT) $(BIN)/python -m tools.run_tests $(ARGS)

check: build lint
	$(BIN)/python -m pytest -q -n 2 $(UNIT_TESTS)

test-matrix: build
	tools/system-packages $(TEST_PACKAGES)
	$(AS_ROOT) env REQUIRE_PROBES=1 $(BIN)/python -m pytest -n 2 -m matrix $(ARGS)

test-kernel: build
	tools/system-packages $(TEST_PACKAGES)
	$(AS_ROOT) $(BIN)/python -m tests.kernels $(or $(KERNEL),6.1) $(ARGS)

test-arm64: build
	tools/system-packages $(TEST_PACKAGES) qemu-system-arm
	$(AS_ROOT) $(BIN)/python -m tests.kernels 6.1-arm64 $(ARGS)

lint: .venv/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python -m tools.go_programs vet

format: .venv/.ready
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(C_SOURCES)

bench: build
	tools/system-packages bpftrace $(FRAMEWORK_PACKAGES)
	$(AS_ROOT) $(BIN)/python -m benchmarks $(ARGS)

soak: build
	tools/system-packages $(FRAMEWORK_PACKAGES)
	$(AS_ROOT) $(BIN)/python -m benchmarks.soak $(ARGS)

gpu-check: build
	$(AS_ROOT) $(BIN)/python -m tools.gpu_check $(ARGS)

wheel: .venv/.ready
	$(BIN)/uv build --wheel

build: $(NATIVE)/probes-x86_64.bpf.o $(NATIVE)/canary $(NATIVE)/stopwatch $(NATIVE)/sim/libcuda.so.1

$(NATIVE)/probes-x86_64.bpf.o: .venv/.ready $(BPF_SOURCES)
	$(BIN)/python -m tools.native probes

$(NATIVE)/canary $(NATIVE)/stopwatch: $(NATIVE)/%: .venv/.ready otel_cuda/bpf/%.c
	$(BIN)/python -m tools.native $*

$(NATIVE)/sim/libcuda.so.1: .venv/.ready $(SIMULATOR_SOURCES)
	$(BIN)/python -m tools.native simulator

.venv/.ready: requirements.lock pyproject.toml
	tools/system-packages python3-venv libbpf1
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps $(shell grep -o '^uv==[0-9.]*' requirements.lock)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--require-hashes -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

generate: .venv/.ready
	$(BIN)/python -m tools.abi
	$(BIN)/python -m tools.dashboards
	$(BIN)/python -m tools.error_names
	$(BIN)/python -m tools.manifests
	$(BIN)/python -m tools.telemetry_page

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
		--custom-compile-command 'make lock' pyproject.toml --group dev -o requirements.lock
	$(BIN)/python -m frameworks.environments lock

clean:
	rm -rf .cache .venv dist $(NATIVE)
