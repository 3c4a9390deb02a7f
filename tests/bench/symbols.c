/* usage: symbols LIBRARY COUNT
 * Times look-ups in a library of the functions kernel_000000, kernel_000001 and so on: through
 * offhost when it is built as a guest, and through dlsym when it is built for the host. A row asks
 * for ten of the names in turn, or with `_all` for each. It is the best of nine passes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PASSES = 9, LOOK_UPS = 400000, NAME_BYTES = 16, NAME_LENGTH = sizeof "kernel_000000" - 1 };

static char (*names)[NAME_BYTES];
static long count;

static double now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

static void time_row(const char *row, long stride, int look_up(const char *)) {
  double best = 1e300;
  for (int pass = 0; pass < PASSES; pass++) {
    double start = now_ns();
    for (long done = 0, at = 0; done < LOOK_UPS; done++, at = at + stride < count ? at + stride : 0)
      if (!look_up(names[at])) exit(1);
    double each = (now_ns() - start) / LOOK_UPS;
    if (each < best) best = each;
  }
  printf("%s %ld %.1f\n", row, count, best);
}

#ifdef __wasm__
#include <offhost.h>

static oh_handle_t device, program;

static int has(const char *name) {
  uint32_t found = 0;
  oh_symbol_has(device, program, OH_SYMBOL_KERNEL, name, NAME_LENGTH, &found);
  return found;
}

static int get(const char *name) {
  oh_handle_t kernel;
  return oh_symbol_get(device, program, OH_SYMBOL_KERNEL, name, NAME_LENGTH, &kernel) == OH_STATUS_OK;
}

static void time_rows(const char *path) {
  static char image[32 << 20];
  size_t length = fread(image, 1, sizeof image, fopen(path, "rb"));
  OH_CHECK(oh_device_open(0, &device));
  OH_CHECK(oh_program_load(device, (void *)image, length, &program));
  for (long at = 0; at < count; at++) get(names[at]);
  time_row("has_symbol", count / 10, has), time_row("cached", count / 10, get);
  time_row("has_symbol_all", 1, has), time_row("cached_all", 1, get);
}
#else
#include <dlfcn.h>

static void *library;

static int get(const char *name) { return dlsym(library, name) != NULL; }

static void time_rows(const char *path) {
  library = dlopen(path, RTLD_NOW);
  time_row("dlsym", count / 10, get), time_row("dlsym_all", 1, get);
}
#endif

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  names = calloc(count = atol(argv[2]), NAME_BYTES);
  for (long at = 0; at < count; at++) snprintf(names[at], NAME_BYTES, "kernel_%06d", (int)at);
  time_rows(argv[1]);
}
