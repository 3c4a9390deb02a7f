OFFHOST ?= @OFFHOST@
CFLAGS ?= -O2 -Wall

@NAME@.wasm: main.c
	$(OFFHOST) cc $(CFLAGS) $^ -o $@

.PHONY: run
run: @NAME@.wasm
	$(OFFHOST) run $<
