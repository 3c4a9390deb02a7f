/* Times the C library at printing and parsing numbers. Prints "name nanoseconds" for each row. */
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 100000, WIDTH = 32 };

static double values[COUNT], sum;
static char texts[COUNT][WIDTH];

#define TIME(name, ...)                                               \
  do {                                                                \
    double start = omp_get_wtime();                                   \
    for (int i = 0; i < COUNT; i++) { __VA_ARGS__; }                  \
    printf("%s %.1f\n", name, (omp_get_wtime() - start) * 1e9 / COUNT); \
  } while (0)

int main(void) {
  uint64_t state = 1;
  for (int i = 0; i < COUNT; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    values[i] = (state >> 11) * 0x1p-53 * (double[]){1e-9, 1e-3, 1, 1e4, 1e9}[i % 5];
    texts[i][0] = 0;
  }
  double value;
  int whole;
  TIME("printf/%d", snprintf(texts[i], WIDTH, "%d", i * 9973));
  TIME("scanf/%d", sscanf(texts[i], "%d", &whole), sum += whole);
  TIME("printf/%f", snprintf(texts[i], WIDTH, "%f", values[i]));
  TIME("printf/%g", snprintf(texts[i], WIDTH, "%g", values[i]));
  TIME("strtod/short", sum += strtod(texts[i], NULL));
  TIME("printf/%.16e", snprintf(texts[i], WIDTH, "%.16e", values[i]));
  TIME("strtod/exact", if (strtod(texts[i], NULL) != values[i]) return 1);
  TIME("scanf/%lf", if (sscanf(texts[i], "%lf", &value) != 1 || value != values[i]) return 1);
  return sum <= 0;
}
