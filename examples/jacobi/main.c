/* Laplace's equation on a square plate, by Jacobi's method, in plain OpenMP.
 *
 *   offhost cc -O2 main.c -o jacobi.wasm && offhost run jacobi.wasm -- 64
 *
 * One edge is held at 100 degrees and the others at 0, so by symmetry the centre settles at 25.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double change;

/* Both plates are already on the device, so only `change` is copied. */
static double relax(int n, const double *from, double *to) {
  change = 0;
#pragma omp target teams distribute parallel for reduction(max : change) map(always, tofrom : change)
  for (int row = 1; row < n - 1; row++)
    for (int i = row * n + 1; i < (row + 1) * n - 1; i++) {
      to[i] = (from[i - 1] + from[i + 1] + from[i - n] + from[i + n]) / 4;
      change = fmax(change, fabs(to[i] - from[i]));
    }
  return change;
}

int main(int argc, char **argv) {
  int cells = argc > 1 ? atoi(argv[1]) : 64, n = cells + 1, sweeps = 0;
  if (cells < 2 || cells > 4096 || cells % 2) return fputs("the plate's side must be even, from 2 to 4096\n", stderr), 2;
  double *plate = calloc(n * n, sizeof *plate), *spare = calloc(n * n, sizeof *spare);
  if (!plate || !spare) return perror("the plate"), 1;
  for (int i = 0; i < n; i++) plate[i] = spare[i] = 100;

#pragma omp target data map(tofrom : plate[0 : n * n]) map(to : spare[0 : n * n]) map(alloc : change)
  do {
    relax(n, plate, spare);
    sweeps += 2;
  } while (relax(n, spare, plate) > 1e-6);

  printf("centre %.2f\nsweeps %d\n", plate[n * n / 2], sweeps);
  free(plate), free(spare);
}
