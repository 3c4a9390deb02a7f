/* Declarations that the parts of the guest's OpenMP runtime share. A guest has one thread, so there are no locks. */
#ifndef OFFHOST_RUNTIME_H
#define OFFHOST_RUNTIME_H

#include <omp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "offhost_abi.h"

#define RECORD(type, ...) ((type){.size = sizeof(type), __VA_ARGS__})
#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A construct's source location, as clang passes it. */
typedef struct {
  int32_t reserved[4];
  const char *text;
} location_t;

/* The internal control variables of a task's data environment. */
struct settings {
  int default_device;
  int threads;
  omp_sched_t schedule;
  int chunk;
  omp_allocator_handle_t allocator;
};
extern struct settings offhost_settings;

/* Prints an error and ends the program. The location may be null. */
__attribute__((cold, noreturn, format(printf, 2, 3))) void offhost_fail(const location_t *, const char *format, ...);
/* Like `offhost_fail`, with the message of the latest offhost call that failed. */
__attribute__((cold, noreturn)) void offhost_fail_call(const location_t *);

static inline void check(const location_t *location, oh_status_t status) {
  if (UNLIKELY(status != OH_STATUS_OK)) offhost_fail_call(location);
}

/* Like calloc and realloc, but they end the program when memory runs out. */
void *offhost_allocate(size_t bytes);
void *offhost_reallocate(void *old, size_t bytes);

/* Returns whether an environment variable equals `word`, ignoring case and surrounding spaces. */
bool offhost_environment_is(const char *name, const char *word);

#endif
