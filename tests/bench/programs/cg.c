/* examples/cg in OpenMP. It reads a symmetric Matrix Market file, or makes the same Poisson problem. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256 };

static struct entry { int row, column; double value; } *entries;
static int n, count;

static void add(int row, int column, double value) {
  entries[count++] = (struct entry){row, column, value};
  if (row != column) entries[count++] = (struct entry){column, row, value};
}

static void make_poisson(void) {
  n = SIDE * SIDE, entries = malloc(5 * n * sizeof *entries);
  for (int i = 0; i < n; i++) {
    add(i, i, 4);
    if (i % SIDE) add(i, i - 1, -1);
    if (i >= SIDE) add(i, i - SIDE, -1);
  }
}

static void read_matrix(const char *path) {
  FILE *file = fopen(path, "r");
  char line[1024];
  int stored = 0;
  while (file && fgets(line, sizeof line, file) && sscanf(line, "%d %*d %d", &n, &stored) != 2) {}
  if (!stored) fprintf(stderr, "cannot read %s\n", path), exit(1);
  entries = malloc(2 * stored * sizeof *entries);
  for (struct entry e; stored-- && fscanf(file, "%d %d %lf", &e.row, &e.column, &e.value) == 3;) add(e.row - 1, e.column - 1, e.value);
}

int main(int argc, char **argv) {
  argc > 1 ? read_matrix(argv[1]) : make_poisson();
  int *starts = calloc(n + 2, sizeof *starts), *columns = malloc(count * sizeof *columns), iterations = 0;
  double *values = malloc(count * sizeof *values), *x = calloc(5 * n, sizeof *x), rho = 0;
  double *r = x + n, *p = r + n, *q = p + n, *inverse_diagonal = q + n;
  for (int k = 0; k < count; k++) starts[entries[k].row + 2]++;
  for (int i = 2; i <= n; i++) starts[i] += starts[i - 1];
  for (struct entry *e = entries; e < entries + count; e++) {
    columns[starts[e->row + 1]] = e->column, values[starts[e->row + 1]++] = e->value;
    if (e->row == e->column) r[e->row] = 1, rho += p[e->row] = inverse_diagonal[e->row] = 1 / e->value;
  }

  const int rows = n;
#pragma omp target data map(to : starts[0 : n + 1], columns[0 : count], values[0 : count]) map(x[0 : 5 * n])
  while (++iterations < 10 * n) {
    double curvature = 0, squares = 0, next = 0;
#pragma omp target teams distribute parallel for reduction(+ : curvature)
    for (int i = 0; i < rows; i++) {
      double product = 0;
      for (int k = starts[i]; k < starts[i + 1]; k++) product += values[k] * p[columns[k]];
      q[i] = product, curvature += p[i] * product;
    }
    double step = rho / curvature;
#pragma omp target teams distribute parallel for reduction(+ : squares, next)
    for (int i = 0; i < rows; i++) {
      x[i] += step * p[i], r[i] -= step * q[i];
      squares += r[i] * r[i], next += r[i] * r[i] * inverse_diagonal[i];
    }
    if (sqrt(squares / n) <= 1e-8) break;
    double turn = next / rho;
#pragma omp target teams distribute parallel for
    for (int i = 0; i < rows; i++) p[i] = r[i] * inverse_diagonal[i] + turn * p[i];
    rho = next;
  }

  double squares = 0;
  for (int i = 0; i < n; i++) squares += x[i] * x[i];
  printf("iterations %d\nnorm %e\n", iterations, sqrt(squares));
}
