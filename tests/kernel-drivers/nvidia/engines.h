// The parts of the GPU that carry out a channel's methods.
//
// A method writes one word to a register of an engine. Most only set up what a later one starts.

#pragma once

#include "fake.h"

#pragma GCC visibility push(hidden)

// Methods are numbered by the byte offsets of their registers.
enum { METHOD_LIMIT = 0x4000 };

typedef struct {
  u32 registers[METHOD_LIMIT / 4];
  // The compute engine has taken so many bytes of the inline data that it now expects.
  u32 inline_bytes;
} Engine;

static inline u64 join(u32 high, u32 low) { return (u64)high << 32 | low; }

static inline u32 get(const Engine *engine, u32 method) { return engine->registers[method / 4]; }

// Most addresses take two registers, with the upper half first.
static inline u64 get_address(const Engine *engine, u32 method) {
  return join(get(engine, method), get(engine, method + 4));
}

// It returns false if the channel has to wait and try the method again.
bool host_method(Engine *host, u32 method, u32 value);
void copy_method(Engine *copy, u32 method, u32 value);
void compute_method(Engine *compute, u32 method, u32 value);

// It returns false if the program is none of libcuda's own.
bool run_built_in_kernel(u64 program, u64 arguments, u64 blocks);

// Releasing one writes its payload to memory, with the time after it if it is timed.
typedef struct {
  u64 address, payload;
  bool wide, timed;
} Semaphore;

void release(Semaphore semaphore);

#pragma GCC visibility pop
