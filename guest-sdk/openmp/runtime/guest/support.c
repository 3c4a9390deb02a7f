/* Helpers for errors, allocation and the environment. */
#include <ctype.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "deferred.h"
#include "sites.h"

static _Noreturn void end_with(const location_t *location, bool must_flush, const char *format, va_list values) {
  const struct text *place = offhost_place(location);
  // This is never unlocked, so of several threads that fail only the first says why.
  static pthread_mutex_t first_failure = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&first_failure);
  if (must_flush) fflush(NULL);
  if (place->length) fprintf(stderr, "%.*s:%u: ", (int)place->length, place->begin, place->line);
  fputs("OpenMP error: ", stderr), vfprintf(stderr, format, values), fputc('\n', stderr), fflush(stderr);
  // Skip destructors, which might use the device again.
  _Exit(1);
}

void offhost_fail(const location_t *location, const char *format, ...) {
  offhost_settle();
  va_list values;
  va_start(values, format);
  end_with(location, true, format, values);
}

static _Noreturn void fail_without_flush(const location_t *location, const char *format, ...) {
  va_list values;
  va_start(values, format);
  end_with(location, false, format, values);
}

void offhost_fail_call(const location_t *location) {
  bool is_flushed = offhost_go_back_to_crash(&location);
  char message[16384] = {};
  uint64_t length;
  oh_last_error(message, sizeof message - 1, &length);
  if (is_flushed) fail_without_flush(location, "%s", message);
  offhost_fail(location, "%s", message);
}

static void *obtained(void *memory, size_t bytes) {
  if (!memory) offhost_fail(NULL, "the guest has no memory left for %zu bytes", bytes);
  return memory;
}

void *offhost_reallocate(void *old, size_t bytes) { return obtained(realloc(old, bytes ? bytes : 1), bytes); }
void *offhost_allocate(size_t bytes) { return memset(offhost_reallocate(NULL, bytes), 0, bytes); }

void *offhost_allocate_lines(size_t bytes) {
  bytes = __builtin_align_up(bytes ? bytes : 1, CACHE_LINE_BYTES);
  return memset(obtained(aligned_alloc(CACHE_LINE_BYTES, bytes), bytes), 0, bytes);
}

/* Supplies the third parameter of a `main` that takes the environment. */
char **offhost_environment(void) {
  extern char **environ;
  return environ;
}

static const char *after_spaces(const char *text) {
  while (isspace((unsigned char)*text)) text++;
  return text;
}

bool offhost_environment_is(const char *name, const char *word) {
  const char *value = getenv(name);
  if (!value) return false;
  value = after_spaces(value);
  return strncasecmp(value, word, strlen(word)) == 0 && !*after_spaces(value + strlen(word));
}

/* The `error` directive, with `at(execution)`. */
void __kmpc_error(const location_t *location, int32_t severity, const char *message) {
  enum { WARNING = 1 };
  if (!message) message = "an error directive was reached";
  if (severity != WARNING) offhost_fail(location, "%s", message);
  const struct text *place = offhost_place(location);
  fprintf(stderr, "%.*s:%u: OpenMP warning: %s\n", (int)place->length, place->begin, place->line, message);
}
