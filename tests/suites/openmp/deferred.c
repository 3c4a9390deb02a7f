/* Regions whose waits can be deferred, and all the ways in which a program could tell. The argument chooses. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

static void nap(int device) {
#pragma omp target device(device)
  usleep(100000), printf("napped\n");
}

static void say(int device, int number) {
#pragma omp target device(device)
  printf("%d\n", number);
}

static void crash(int *nowhere) {
#pragma omp target is_device_ptr(nowhere)  // crash
  usleep(50000), *(volatile int *)nowhere = 1;
}

static void *say_from_thread(void *unused) { return puts("thread"), unused; }

static void keep_order(void) {
  double start = omp_get_wtime();
  nap(0);
  CHECK(omp_get_wtime() - start >= 0.1);
  nap(0), puts("host");
  nap(0), say(1, 1), say(0, 2);
  pthread_t thread;
#pragma omp parallel num_threads(2)
  CHECK(omp_get_num_threads() == 2);
  nap(0);
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) puts("team");
  nap(0), pthread_create(&thread, NULL, say_from_thread, NULL), pthread_join(thread, NULL);
  nap(0);
}

/* More regions than the command ring holds, each of which needs the one before. */
static void count(void) {
  long total = 0;
#pragma omp target data map(total)
  for (long i = 1; i <= 20000; i++) {
#pragma omp target map(total)
    total = 3 * total % 1000003 + i;
  }
  long expected = 0;
  for (long i = 1; i <= 20000; i++) expected = 3 * expected % 1000003 + i;
  CHECK(total == expected);
}

int main(int argc, char **argv) {
  const char *choice = argv[argc - 1];
  if (!strcmp(choice, "order")) return count(), keep_order(), 0;
  if (!strcmp(choice, "trap")) nap(0), __builtin_trap();

  int cells[100] = {};
  FILE *log = fopen("log", "w");
#pragma omp parallel num_threads(2)
  CHECK(log);
  say(0, 1), printf("before"), fputs("before", log);
  crash(NULL);
  if (strcmp(choice, "region")) printf(" after"), fputs(" after", log);
  if (!strcmp(choice, "region")) say(0, 2), say(0, 3);
  if (!strcmp(choice, "flush")) fflush(NULL);
  if (!strcmp(choice, "stderr")) fprintf(stderr, "%s\n", "after");
  if (!strcmp(choice, "file")) remove("log");
  if (!strcmp(choice, "map")) {
#pragma omp target map(cells)
    cells[0] = 1;
  }
}
