/* What the parts of the guest's OpenMP runtime share. A guest has one thread, so nothing locks. */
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

/* Where a construct stands, as clang passes it. */
typedef struct {
  int32_t reserved[4];
  const char *text;
} location_t;

/* The variables of a task's data environment. */
struct settings {
  int default_device;
  int threads;
  omp_sched_t schedule;
  int chunk;
  omp_allocator_handle_t allocator;
};
extern struct settings offhost_settings;

/* Ends the program. The location may be null. */
__attribute__((cold, noreturn, format(printf, 2, 3))) void offhost_fail(const location_t *, const char *format, ...);
/* The same, with the reason for the latest failed call. */
__attribute__((cold, noreturn)) void offhost_fail_call(const location_t *);

static inline void check(const location_t *location, oh_status_t status) {
  if (UNLIKELY(status != OH_STATUS_OK)) offhost_fail_call(location);
}

/* As calloc and realloc, but they end the program when memory is used up. */
void *offhost_allocate(size_t bytes);
void *offhost_reallocate(void *old, size_t bytes);

/* Whether a variable of the environment is this word, in any letter case and amid any spaces. */
bool offhost_environment_is(const char *name, const char *word);

#endif
