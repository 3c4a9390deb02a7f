/* Linked into every program's device code: what libomp does not know, as it is no offload runtime. */
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "configuration.h"

static volatile struct {
  char marker[sizeof CONFIGURATION_MARKER];
  struct configuration configuration;
} patched = {.marker = CONFIGURATION_MARKER};

/* It is null where the program has no use for libomp. */
__attribute__((weak)) int32_t __kmpc_global_thread_num(void *location);

static void *stand_for_the_guest(void *) {
  __kmpc_global_thread_num(NULL);
  sem_t never;
  for (sem_init(&never, 0, 0);;) sem_wait(&never);
}

/* The guest's thread needs a core between regions, but libomp's threads spin without yielding unless
 * they outnumber the cores. So libomp is shown one more thread, which only sleeps. */
static void count_the_guest(void) {
  __kmpc_global_thread_num(NULL);
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 256 << 10);
  pthread_create(&thread, &small, stand_for_the_guest, NULL);
}

/* libomp reads its environment at its first call, which is later. */
__attribute__((constructor(101))) static void configure(void) {
  // The jail lets no thread choose its processor, and has no /dev/shm for libomp to register in.
  setenv("KMP_AFFINITY", "disabled", 1);
  setenv("KMP_WARNINGS", "false", 1);
  setenv("OMP_TOOL", "disabled", 1);
  char cores[16];
  snprintf(cores, sizeof cores, "%d", patched.configuration.cores);
  setenv("OMP_NUM_THREADS", cores, 1);
  for (char *assignment = (char *)patched.configuration.environment; *assignment; assignment += strlen(assignment) + 1)
    putenv(assignment);
  if (__kmpc_global_thread_num) count_the_guest();
}

int omp_get_device_num(void) { return patched.configuration.device_number; }
int omp_get_num_devices(void) { return patched.configuration.device_count; }
int omp_get_initial_device(void) { return patched.configuration.device_count; }
int omp_is_initial_device(void) { return 0; }
int omp_get_num_procs(void) { return patched.configuration.cores; }

/* A region that names `stdout` or `stderr` gets the guest's pointer. The link wraps these calls. */
static FILE *own(FILE *stream) {
  const volatile uint64_t *guests = patched.configuration.streams;
  return (uintptr_t)stream == guests[0] ? stdout : (uintptr_t)stream == guests[1] ? stderr : stream;
}

#define WRAP(result, name, parameters, arguments) \
  result __real_##name parameters;                \
  result __wrap_##name parameters { return __real_##name arguments; }

WRAP(int, fflush, (FILE * stream), (own(stream)))
WRAP(int, fputc, (int byte, FILE *stream), (byte, own(stream)))
WRAP(int, putc, (int byte, FILE *stream), (byte, own(stream)))
WRAP(int, fputs, (const char *text, FILE *stream), (text, own(stream)))
WRAP(size_t, fwrite, (const void *items, size_t size, size_t count, FILE *stream), (items, size, count, own(stream)))
WRAP(int, vfprintf, (FILE * stream, const char *format, va_list values), (own(stream), format, values))

int __wrap_fprintf(FILE *stream, const char *format, ...) {
  va_list values;
  va_start(values, format);
  int written = __wrap_vfprintf(stream, format, values);
  va_end(values);
  return written;
}
