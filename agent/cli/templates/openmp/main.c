#include <stdio.h>

enum { N = 10000 };

int main(void) {
  static float x[N], y[N];
  for (int i = 0; i < N; i++) x[i] = i, y[i] = 1;

#pragma omp target teams distribute parallel for map(to : x) map(tofrom : y)
  for (int i = 0; i < N; i++) y[i] += 2 * x[i];

  double sum = 0;
  for (int i = 0; i < N; i++) sum += y[i];
  printf("sum %.0f\n", sum);
}
