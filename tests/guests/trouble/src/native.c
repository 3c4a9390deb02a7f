/* Kernels that use the C library, and so meet the jail. Each gets a text and leaves a number. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <offhost_kernel.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define PROBE(name) OH_KERNEL(name, (const char *, text), (int64_t *, result))
#define ERROR_OF(call) ((call) < 0 ? errno : 0)

PROBE(print) { printf("%s", text), fprintf(stderr, "to stderr\n"); }
PROBE(flood) {
  for (;;) puts(text);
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
