/* Kernels with mistakes, and the shapes of launches. The argument chooses. */
#include <assert.h>

#include "check.h"

int main(int argc, char **argv) {
  const char *choice = argv[argc - 1];
  int n = 100, *cells = calloc(n, sizeof *cells), teams = 0, threads = 0;
  struct { int *cells; } holder = {cells};
  if (!strcmp(choice, "past")) {
#pragma omp target teams distribute parallel for map(cells[0 : n])
    for (int i = 0; i <= n; i++) cells[i] = i;
  } else if (!strcmp(choice, "unmapped")) {
#pragma omp target
    holder.cells[1] = 1;
  } else if (!strcmp(choice, "assertion")) {
#pragma omp target
    printf("before\n"), assert(n == 5);
  } else if (!strcmp(choice, "unwritten")) {
#pragma omp target map(from : cells[0 : n])
    cells[0] = cells[1];
    printf("%d\n", cells[0] != 0);
  } else if (!strcmp(choice, "overlap")) {
    for (int half = 0; half < 2; half++) {
#pragma omp target map(cells[50 * half : 50]) nowait
      for (int i = 0; i < 50; i++) cells[50 * half + i] = 1;
    }
    printf("%d, ", cells[99]);
#pragma omp taskwait
    printf("%d\n", cells[99]);
  } else {
    long count = atol(choice);
#pragma omp target teams distribute parallel for map(teams, threads)
    for (long i = 0; i < count; i++)
      if (i == 0) teams = omp_get_num_teams(), threads = omp_get_num_threads();
    printf("%d x %d\n", teams, threads);
  }
}
