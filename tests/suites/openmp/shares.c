/* Parallel regions that the device runs as shares on its own pool. It prints what would differ if they were divided
 * otherwise than by libomp. */
#include "check.h"

enum { N = 1003 };

int main(int argc, char **argv) {
  static int steps[N];
#pragma omp target teams distribute parallel for firstprivate(argc) map(steps)
  for (int i = 0; i < N; i++) steps[i] = argc++;
  for (int i = 0; i < N; i++)
    if (steps[i] == 1) printf("a share starts at %d\n", i);

  for (int is_parallel = 0; is_parallel < 2; is_parallel++) {
    int last = -1, shares = 0, count = 0;
#pragma omp target parallel for if (parallel : is_parallel) num_threads(3) firstprivate(count) lastprivate(last) \
    reduction(+ : shares) map(last, shares) schedule(static, 10)
    for (int i = 0; i < N; i++) last = i, shares += count++ == 0;
    printf("%d shares, and the last iteration is %d\n", shares, last);
  }

  // Every run rounds such a sum in the same way, and several reductions in one region do not mix.
  float first_sum = 0;
  for (int round = 0; round < 2000; round++) {
    float sum = 0.1f;
    long odd = 0;
#pragma omp target parallel map(sum, odd)
    {
#pragma omp for nowait reduction(+ : sum)
      for (int i = 1; i < N; i++) sum += 1.0f / i;
#pragma omp for nowait reduction(+ : odd)
      for (int i = 0; i < N; i++) odd += i % 2;
    }
    if (round == 0) first_sum = sum;
    CHECK(odd == N / 2);
#ifndef SUMS_MAY_VARY
    CHECK(sum == first_sum);
#endif
  }

  // A reduction that takes over half of a thread's stack, and two of one array that may overlap.
  enum { CELLS = 600000, ROUNDS = 20 };
  static double cells[CELLS];
  for (int round = 0; round < ROUNDS; round++) {
#pragma omp target parallel for num_threads(8) map(cells) reduction(+ : cells)
    for (int i = 0; i < CELLS; i++) cells[i]++;
#pragma omp target parallel map(cells)
    for (int pass = 0; pass < 2; pass++) {
#pragma omp for nowait reduction(+ : cells[ : CELLS / 4])
      for (int i = 0; i < CELLS / 4; i++) cells[i]++;
    }
  }
  for (int i = 0; i < CELLS; i++) CHECK(cells[i] == (i < CELLS / 4 ? 3 : 1) * ROUNDS);

  // The barrier between the loops needs real threads.
  int wrong = 0;
#pragma omp target parallel map(steps, wrong)
  {
#pragma omp for
    for (int i = 0; i < N; i++) steps[i] = -i;
#pragma omp for reduction(+ : wrong)
    for (int i = 0; i < N; i++) wrong += steps[N - 1 - i] != i + 1 - N;
  }
  CHECK(wrong == 0);
}
