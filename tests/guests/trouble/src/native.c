/* Kernels that use the C library, and so meet the jail. Each gets a text and leaves a number. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <offhost_kernel.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

/* The guest may write a probe's name over this, with a text in the second half. That probe then
 * runs as a constructor too. */
static volatile char orders[2][256] = {"no orders yet"};
OH_GLOBAL int64_t outcome;

#define PROBE(name)                                                                              \
  static void name##_body(const char *, int64_t *);                                              \
  OH_KERNEL(name, (const char *, text), (int64_t *, result)) { name##_body(text, result); }      \
  __attribute__((constructor)) static void name##_early(void) {                                  \
    if (!strcmp((const char *)orders[0], #name)) name##_body((const char *)orders[1], &outcome); \
  }                                                                                              \
  static void name##_body(const char *text, int64_t *result)
#define ERROR_OF(call) ((call) < 0 ? errno : 0)

PROBE(print) { printf("%s", text), fprintf(stderr, "to stderr\n"); }
PROBE(flood) {
  for (;;) puts(text);
}
/* Prints 128 KiB, which is more than a pipe holds. */
PROBE(chatter) {
  for (int line = 0; line < 2048; line++) printf("%063d\n", line);
}
PROBE(give_up) { abort(); }
PROBE(quit) { exit(0); }
PROBE(divide) { *result = 1000 / *(volatile int64_t *)result; }

PROBE(read_file) { *result = ERROR_OF(open(text, O_RDONLY)); }
PROBE(write_file) { *result = ERROR_OF(open(text, O_WRONLY | O_CREAT, 0600)); }
PROBE(truncate_file) { *result = ERROR_OF(open(text, O_RDONLY | O_TRUNC)); }
PROBE(remove_file) { *result = ERROR_OF(unlink(text)); }
PROBE(make_socket) { *result = ERROR_OF(socket(AF_INET, SOCK_STREAM, 0)); }
PROBE(signal_process) { *result = ERROR_OF(kill(atoi(text), 0)); }
PROBE(make_process) {
  pid_t child = fork();
  if (child == 0) _exit(0);
  *result = ERROR_OF(child);
}
PROBE(allocate) {
  void *volatile memory = malloc(atoll(text));
  *result = memory ? 0 : ENOMEM;
}

PROBE(crash) { *(volatile int *)atol(text) = 1; }
PROBE(spin) {
  for (volatile int forever = 1; forever;) {}
}
PROBE(trace_process) { *result = ERROR_OF(ptrace(PTRACE_SEIZE, atoi(text), 0, 0)); }
PROBE(read_process) {
  struct iovec byte = {result, 1};
  *result = ERROR_OF(process_vm_readv(atoi(text), &byte, 1, &byte, 1, 0));
}

/* These three say how far they got. */
PROBE(exhaust_memory) {
  for (void *volatile memory; (memory = malloc(1 << 20));) *(char *)memory = 1, ++*result;
}
static void *rest(void *unused) { return sleep(3600), unused; }
PROBE(exhaust_threads) {
  pthread_attr_t tiny;
  pthread_attr_init(&tiny), pthread_attr_setstacksize(&tiny, 64 << 10);
  for (pthread_t thread; pthread_create(&thread, &tiny, rest, NULL) == 0;) ++*result;
}
PROBE(exhaust_processes) {
  for (pid_t child; *result < 100 && (child = fork()) >= 0; ++*result)
    if (child == 0) _exit(0);
}

PROBE(freeze) { raise(SIGSTOP); }

static void *abort_soon(void *unused) { return usleep(20000), abort(), unused; }
PROBE(die_soon) { pthread_create(&(pthread_t){0}, NULL, abort_soon, NULL); }
OH_GLOBAL char ballast[32 << 20];

/* Fills the ring and the arena with noise that the text seeds. They are the only shared memory near
 * `result`, and only shared memory takes this advice. */
PROBE(scribble) {
  enum { EXTENT = 2 << 20, REACH = 512 };
  uint64_t noise = atoi(text) + 1;
  char *first = (char *)((uintptr_t)result & -EXTENT) - (size_t)REACH * EXTENT;
  for (char *extent = first; extent < first + (size_t)2 * REACH * EXTENT; extent += EXTENT) {
    if (madvise(extent, 4096, MADV_REMOVE) != 0) continue;
    for (uint64_t *word = (uint64_t *)extent; word < (uint64_t *)(extent + EXTENT); word++)
      *word = noise = noise * 6364136223846793005u + 1;
  }
}

PROBE(own_number) { *result = getpid(); }
PROBE(count_variables) {
  for (char **variable = environ; *variable; variable++) ++*result;
}
PROBE(count_files) {
  for (int file = 3; file < 1024; file++) *result += fcntl(file, F_GETFD) >= 0;
}
PROBE(count_cores) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  *result = CPU_COUNT(&cores);
}

/* Not written with the header, so it is called once, with words. */
OH_GLOBAL void plain(const char *text, int64_t *result, int64_t c, int64_t d, int64_t e, int64_t f, int64_t g,
                     int64_t h) {
  *result += text[0] + c + d + e + f + 100 * g + 1000 * h;
}
