/* What a program uses of the machine: CPU time, and memory that is resident. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static double seconds(clockid_t clock) {
  struct timespec time;
  CHECK(clock_gettime(clock, &time) == 0);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void cpu_time(void) {
  // One thread cannot use more than the time for which it is awake.
  double start = seconds(CLOCK_MONOTONIC), own = seconds(CLOCK_THREAD_CPUTIME_ID);
  clock_t ticks = clock();
  usleep(200000);
  double used = (double)(clock() - ticks) / CLOCKS_PER_SEC, used_here = seconds(CLOCK_THREAD_CPUTIME_ID) - own;
  double awake = seconds(CLOCK_MONOTONIC) - start - 0.1;
  CHECK(used < awake && used_here < awake);

  double on_device;
#pragma omp target map(from : on_device)
  do on_device = (double)clock() / CLOCKS_PER_SEC;
  while (on_device < 0.3);
  own = seconds(CLOCK_THREAD_CPUTIME_ID);
  CHECK(seconds(CLOCK_PROCESS_CPUTIME_ID) >= own + on_device);

  struct rusage usage;
  struct tms parts;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_utime.tv_sec + usage.ru_utime.tv_usec / 1e6 >= on_device);
  CHECK(getrusage(RUSAGE_CHILDREN, &usage) == 0 && usage.ru_utime.tv_usec == 0);
  CHECK(times(&parts) > 0 && parts.tms_utime >= 0.29 * sysconf(_SC_CLK_TCK));
}

/* It waits, with its memory mapped, for the end of its input. */
static void untouched_memory(void) {
  size_t bytes = (size_t)1 << 30;
  char *plain = malloc(bytes), *zeroed = calloc(bytes, 1);
  char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#pragma omp target data map(alloc : plain[ : bytes], zeroed[ : bytes], pages[ : bytes])
  {
#pragma omp target
    plain[bytes / 2] = zeroed[0] = pages[bytes - 1] = 1;
    puts("started"), fflush(stdout), getchar();
  }
}

int main(int argc, char **argv) { (!strcmp(argv[argc - 1], "time") ? cpu_time : untouched_memory)(); }
