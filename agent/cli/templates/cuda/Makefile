OFFHOST ?= @OFFHOST@
NVCCFLAGS ?= -O2

@NAME@.wasm: main.cu
	$(OFFHOST) nvcc $(NVCCFLAGS) $^ -o $@

.PHONY: run
run: @NAME@.wasm
	$(OFFHOST) run $<
