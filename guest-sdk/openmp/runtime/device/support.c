/* The device's start-up, and the offload routines that libomp lacks. Every program's device code links this. */
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static volatile struct {
  char marker[sizeof CONFIGURATION_MARKER];
  struct configuration configuration;
} patched = {.marker = CONFIGURATION_MARKER};

const volatile struct configuration *offhost_configuration(void) { return &patched.configuration; }

bool offhost_has_settings_for_libomp;

/* This is null if the program does not link libomp. */
__attribute__((weak)) int32_t __kmpc_global_thread_num(void *location);

static void *sleep_in_libomp(void *) {
  __kmpc_global_thread_num(NULL);
  sem_t never;
  for (sem_init(&never, 0, 0);;) sem_wait(&never);
}

/* Registers one more thread with libomp, which only sleeps. The guest's thread needs a core between regions, but
 * libomp's threads spin without yielding unless they outnumber the cores. */
static void register_guest_thread(void) {
  __kmpc_global_thread_num(NULL);
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 256 << 10);
  pthread_create(&thread, &small, sleep_in_libomp, NULL);
}

/* Sets libomp's environment, which libomp reads later, at its first call. */
__attribute__((constructor(101))) static void configure(void) {
  // The jail lets no thread choose its processor.
  setenv("KMP_AFFINITY", "disabled", 1);
  setenv("OMP_TOOL", "disabled", 1);
  // Each arena takes 64 MiB of the device's address space, and a wide team would make many.
  mallopt(M_ARENA_MAX, patched.configuration.cores);
  char cores[16];
  snprintf(cores, sizeof cores, "%d", patched.configuration.cores);
  setenv("OMP_NUM_THREADS", cores, 1);
  for (char *assignment = (char *)patched.configuration.environment; *assignment; assignment += strlen(assignment) + 1)
    putenv(assignment);
  offhost_has_settings_for_libomp = getenv("OMP_STACKSIZE") || getenv("KMP_STACKSIZE") || getenv("OMP_THREAD_LIMIT") ||
                                    getenv("OMP_MAX_ACTIVE_LEVELS");
  if (__kmpc_global_thread_num) register_guest_thread();
}

int omp_get_device_num(void) { return patched.configuration.device_number; }
int omp_get_num_devices(void) { return patched.configuration.device_count; }
int omp_get_initial_device(void) { return patched.configuration.device_count; }
int omp_is_initial_device(void) { return 0; }
int omp_get_num_procs(void) { return patched.configuration.cores; }

void offhost_fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  fflush(stdout);
  flockfile(stderr);
  fputs("OpenMP error: ", stderr), vfprintf(stderr, format, values), fputc('\n', stderr);
  abort();
}

/* The link's stubs call this in place of a function that only the host has. */
void offhost_fail_for_missing(const char *name) {
  offhost_fail("a virtual function that a region called needs `%s`, which is not `declare target`", name);
}

/* The `error` directive, with `at(execution)`. The location's text is ";file;function;line;column;;". */
void __kmpc_error(const location_t *location, int32_t severity, const char *message) {
  enum { WARNING = 1 };
  char file[4096] = "";
  int line = 0;
  if (!message) message = "an error directive was reached";
  sscanf(location->text, ";%4095[^;];%*[^;];%d", file, &line);
  if (line) fprintf(stderr, "%s:%d: ", file, line);
  if (severity != WARNING) offhost_fail("%s", message);
  fprintf(stderr, "OpenMP warning: %s\n", message);
}
