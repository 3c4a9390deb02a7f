# Each target first installs what it lacks, through tools/setup.

export CARGO_TARGET_DIR := $(CURDIR)/target
export OFFHOST_PTXAS ?= $(CURDIR)/target/tools/cuda/bin/ptxas
export NVCC ?= $(CURDIR)/target/tools/cuda/bin/nvcc

OFFHOST := target/release/offhost
PEER_FLAGS := -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -Wl,-rpath,/usr/lib/llvm-22/lib
HEAVY := offhost offhost-build offhost-openmp offhost-sandbox offhost-server
SCRIPTS := .ci/run deploy/demo deploy/cluster-demo deploy/examples tests/fuzz/run tests/install tests/gpu-check/* \
  $(addprefix tools/,dist guest setup) $(addprefix tests/kernel-drivers/,build machine */populate) \
  $(addprefix tests/bench/,compare latency sharing simulator symbols table watching whole)

PYTHON := deploy/client.py tools/import-circles

.NOTPARALLEL:
.PHONY: dist install-check demo cluster-demo run build test lint bench gpu-check regenerate binary test-guests

# Solves a Poisson problem on the CPU device.
run: binary
	@tools/setup wasm
	tools/guest target/guests examples/cg
	$(OFFHOST) run target/guests/cg.wasm

# The binary, and every example as target/guests/NAME.wasm.
build: binary
	@tools/setup wasm clang cuda openmp
	tools/guest target/guests examples/*/

# An agent with the examples deployed and at work, and a link to its dashboard.
demo: build
	@deploy/demo

# The same with NATS and two nodes, all on loopback.
cluster-demo: build
	@tools/setup nats
	@deploy/cluster-demo

# All that CI checks. The crates of the release build are tested there, so wasmtime compiles once.
test: lint test-guests
	@tools/setup suites peer hsa drivers triton perfetto
	cargo build --locked --package cuda-stand-in --package hsa-stand-in
	tests/gpu-check/pack
	tests/kernel-drivers/build
	cargo test --locked --release $(HEAVY:%=--package %)
	cargo test --locked --workspace $(HEAVY:%=--exclude %)
	npm --prefix web test

lint: export PATH := $(CURDIR)/target/tools/python/bin:$(PATH)
lint:
	@tools/setup rust linters clang cuda python web
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	tools/import-circles
	shellcheck $(SCRIPTS)
	ruff format --check $(PYTHON)
	ruff check $(PYTHON)
	cd target && openapi-python-client generate --path ../agent/api/openapi.json --meta none --overwrite
	mypy $(PYTHON)
	npm --prefix web run lint

# offhost beside LLVM's libomptarget. MATRIX=FILE has the solvers read a Matrix Market file.
bench: binary
	@tools/setup wasm peer openmp suites
	tools/guest target/test-guests tests/bench tests/guests/trouble
	tools/guest target/guests examples/saxpy examples/cg examples/matmul
	@mkdir -p target/bench
	for source in tests/bench/programs/* $(patsubst %,tests/bench/%.c,overheads saxpy extras threads numbers); do \
	  built=target/bench/$$(basename $${source%.*}); \
	  case $$source in *.cpp) peer=clang++-22 ours=c++;; *) peer=clang-22 ours=cc;; esac; \
	  $$peer $(PEER_FLAGS) -O2 -w $$source -o $$built -lm && \
	  $(OFFHOST) $$ours -O2 -w $$source -o $$built.wasm || exit; \
	done
	@tests/bench/whole
	@tests/bench/compare
	@tests/bench/sharing $(OFFHOST) target/test-guests/overheads.wasm
	@tests/bench/latency target/bench/saxpy $(OFFHOST) examples/saxpy
	@cargo bench --quiet --locked --package offhost-suites --bench throughput --bench tenants --bench pool
	@tests/bench/simulator $(OFFHOST) target/guests
	@tests/bench/symbols $(OFFHOST)
	@tests/bench/watching $(OFFHOST) target/test-guests/overheads.wasm

# A release archive in target/dist. Thin LTO is left to it, as it adds minutes to a build.
dist: export CARGO_PROFILE_RELEASE_LTO = thin
dist: build
	@tools/dist

# Tries both ways of `cargo install`.
install-check: build
	tests/install

# The folder target/gpu-check, for a GPU machine that has no Rust.
gpu-check: test-guests
	tests/gpu-check/pack

# The C header and the reference page after a change to guest-sdk/abi, and the OpenAPI document
# after a change to agent/api or to a route.
regenerate:
	OFFHOST_REGENERATE=1 cargo test --package offhost-server --lib the_committed_document_is_current
	OFFHOST_REGENERATE=1 cargo test --package offhost-abi --test generated

binary:
	@tools/setup rust
	cargo build --locked --release
	@ln -sf offhost-cxx target/release/offhost-c++

test-guests: build
	tools/guest target/test-guests tests/guests/*/ tests/bench
