/* examples/saxpy in OpenMP, and with a second argument it waits for input at its end. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 10000;
  float *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y);
  for (int i = 0; i < n; i++) x[i] = i, y[i] = 1;

#pragma omp target teams distribute parallel for map(to : x[0 : n]) map(tofrom : y[0 : n])
  for (int i = 0; i < n; i++) y[i] += 2 * x[i];

  double sum = 0;
  for (int i = 0; i < n; i++) assert(y[i] == 2 * x[i] + 1), sum += y[i];
  printf("sum %.0f\n", sum);
  if (argc > 2) fflush(stdout), getchar();
}
