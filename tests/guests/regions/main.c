/* OpenMP's constructs on any device. Each checks its result, and prints what no device may differ in. */
#include <complex.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #__VA_ARGS__), exit(1)))

enum { N = 5000 };

static void reductions(void) {
  long sum = 0;
  double halves = 0, least = N;
  int bits = 0, counts[3] = {0};
#pragma omp target teams distribute parallel for reduction(+ : sum, halves) reduction(min : least) reduction(| : bits)
  for (int i = 1; i <= N; i++) sum += i, halves += 0.5, least = fmin(least, i), bits |= 1 << i % 9;
  // The buffer for the teams' results is used again.
  for (int round = 0; round < 2; round++) {
#pragma omp target teams distribute parallel for reduction(+ : counts[0 : 3]) num_teams(7)
    for (int i = 0; i < 300; i++) counts[i % 3]++;
  }
  CHECK(sum == N * (N + 1L) / 2 && halves == N / 2 && least == 1 && bits == 511 && counts[2] == 200);
  printf("reductions %ld\n", sum);
}

/* The team's main thread works between its parallel regions, so the others must wait for work. */
static void serial_parts_between_parallel_ones(int limit) {
  int totals[4] = {0};
#pragma omp target teams num_teams(4) thread_limit(limit) map(totals)
  {
    int row[100], total = omp_get_team_num();
    for (int round = 0; round < 3; round++) {
#pragma omp parallel for
      for (int i = 0; i < 100; i++) row[i] = i + round;
      for (int i = 0; i < 100; i++) total += row[i];
    }
    totals[omp_get_team_num()] = total;
  }
  for (int team = 0; team < 4; team++) CHECK(totals[team] == team + 3 * 4950 + 300);
}

static void fixed_limits(void) {
  int cells[2][100] = {0};
#pragma omp target teams num_teams(1) thread_limit(4) map(cells)
  for (int round = 0; printf("%s", "") >= -1 && round < 2; round++) {
#pragma omp parallel for
    for (int i = 0; i < 100; i++) cells[0][i]++;
  }
#pragma omp target teams num_teams(1) thread_limit(48) map(cells)
  for (int round = 0; printf("%s", "") >= -1 && round < 2; round++) {
#pragma omp parallel for
    for (int i = 0; i < 100; i++) cells[1][i]++;
  }
  for (int i = 0; i < 200; i++) CHECK(cells[i / 100][i % 100] == 2);
}

static void schedules(void) {
  int cells[100] = {0}, last = 0, digits = 0;
#pragma omp target teams num_teams(1) map(cells, last, digits)
  for (int round = 0; printf("%s", "") >= -1 && round < 2; round++) {
#pragma omp parallel for schedule(guided, 3) lastprivate(last)
    for (long i = 0; i < 100; i++) cells[i]++, last = i;
#pragma omp parallel for ordered
    for (int i = 1; i < 5; i++) {
#pragma omp ordered
      digits = 10 * digits + i;
    }
  }
  for (int i = 0; i < 100; i++) CHECK(cells[i] == 2);
  CHECK(last == 99 && digits == 12341234);
}

static void threads_share_a_tile(void) {
  int reversed[3][64];
#pragma omp target teams num_teams(3) thread_limit(64) map(from : reversed)
  {
    int tile[64];
#pragma omp parallel
    {
      int own = omp_get_thread_num(), count = omp_get_num_threads();
      for (int i = own; i < 64; i += count) tile[i] = 100 * omp_get_team_num() + i;
#pragma omp barrier
      for (int i = own; i < 64; i += count) reversed[omp_get_team_num()][i] = tile[63 - i];
    }
  }
  for (int i = 0; i < 3 * 64; i++) CHECK(reversed[i / 64][i % 64] == i / 64 * 100 + 63 - i % 64);
  printf("tile %d\n", reversed[2][0]);
}

static void exclusion(void) {
  int critical = 0, atomic = 0, single = 0;
#pragma omp target parallel num_threads(64) map(critical, atomic, single)
  {
#pragma omp for schedule(dynamic, 3)
    for (int i = 0; i < 200; i++) {
#pragma omp atomic
      atomic += i;
    }
#pragma omp single
    single = omp_get_num_threads();
#pragma omp critical
    critical++;
  }
  CHECK(atomic == 19900 && critical == single);
  printf("exclusion %d\n", atomic);
}

#pragma omp declare target
int factors[3] = {2, 3, 5};
double scale;
static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
#pragma omp end declare target
int linked;
#pragma omp declare target link(linked)
static int plus_linked(int value) { return value + linked; }

static void variables_of_the_device(void) {
  scale = 1.5, linked = 5;
#pragma omp target update to(scale)
#pragma omp target map(to : linked)
  factors[1] = scale * factors[0] * fibonacci(plus_linked(factors[2]));
  CHECK(factors[1] == 3);
#pragma omp target update from(factors)
  printf("factors %d %d %d\n", factors[0], factors[1], factors[2]);
}

enum { FUNCTIONS = 14 };

static void evaluate(double x, double *y) {
  int exponent;
  double whole, fraction = frexp(x, &exponent);
  double values[FUNCTIONS] = {sin(x), cos(1e6 * x), exp(x), log(x), pow(x, 2.5), sqrt(x), atan2(x, 2), fmod(100, x),
                              erf(x), tanhf(x), ldexp(fraction, exponent), modf(x, &whole) + whole, lround(x),
                              creal((x + I) * (2 - x * I) / (1 + I))};
  for (int i = 0; i < FUNCTIONS; i++) y[i] = values[i];
}

static void maths(void) {
  double theirs[20][FUNCTIONS], ours[FUNCTIONS], sum = 0;
#pragma omp target parallel for map(from : theirs)
  for (int i = 0; i < 20; i++) evaluate(0.37 * (i + 1), theirs[i]);
  for (int i = 0; i < 20; i++) {
    evaluate(0.37 * (i + 1), ours);
    for (int j = 0; j < FUNCTIONS; j++) CHECK(fabs(theirs[i][j] - ours[j]) <= 1e-6 * fabs(ours[j])), sum += theirs[i][j];
  }
  printf("maths %.2f\n", sum);
}

/* All together take far more than the heap has. */
static void heap(void) {
  long sum = 0;
#pragma omp target parallel for num_threads(32) reduction(+ : sum)
  for (int i = 0; i < 2048; i++) {
    volatile char *block = malloc(20000);
    block[19999] = i % 2, sum += block[19999];
    free((char *)block);
  }
  CHECK(sum == 1024);
  printf("heap %ld\n", sum);
}

static void chains_that_do_not_wait(void) {
  static int rows[6][N], totals[6];
  for (int row = 0; row < 6; row++) {
    int *cells = rows[row], *total = &totals[row];
    for (int i = 0; i < N; i++) cells[i] = row;
    *total = 0;
#pragma omp target enter data map(to : cells[0 : N]) nowait depend(out : cells[0])
    for (int step = 0; step < 3; step++) {
#pragma omp target teams distribute parallel for nowait depend(inout : cells[0])
      for (int i = 0; i < N; i++) cells[i] = 2 * cells[i] + 1;
    }
#pragma omp target teams distribute parallel for reduction(+ : total[0 : 1]) nowait depend(in : cells[0]) depend(out : total[0])
    for (int i = 0; i < N; i++) *total += cells[i];
#pragma omp target update from(cells[0 : 10]) nowait depend(in : cells[0]) depend(out : cells[1])
#pragma omp task depend(in : total[0], cells[1])
    *total += cells[9];
#pragma omp target exit data map(from : cells[0 : N]) nowait depend(inout : cells[0], total[0])
  }
#pragma omp taskwait
  for (int row = 0; row < 6; row++) CHECK(rows[row][N - 1] == 8 * row + 7 && totals[row] == (N + 1) * (8 * row + 7));
  printf("chains %d\n", totals[5]);
}

static void regions_that_share_a_mapping(void) {
  int cells[8] = {0}, count = 0;
  for (int i = 0; i < 8; i++) {
#pragma omp target map(cells) nowait depend(out : cells[i])
    cells[i] = i + 1;
  }
  for (int i = 0; i < 200; i++) {
#pragma omp target map(count) nowait depend(inout : count)
    count++;
  }
#pragma omp taskwait
  for (int i = 0; i < 8; i++) CHECK(cells[i] == i + 1);
  CHECK(count == 200 && !omp_target_is_present(cells, omp_get_default_device()));
}

int main(void) {
  for (int device = 0; device < omp_get_num_devices(); device++) {
    int number = -1;
    omp_set_default_device(device), factors[1] = 3;
#pragma omp target map(number)
    number = omp_is_initial_device() ? -1 : omp_get_device_num();
    CHECK(number == device);
    reductions(), serial_parts_between_parallel_ones(1), serial_parts_between_parallel_ones(70), fixed_limits();
    schedules(), threads_share_a_tile(), exclusion(), variables_of_the_device(), maths(), heap();
    chains_that_do_not_wait(), regions_that_share_a_mapping();
#pragma omp target
    printf("%s %d of %ld, %.2f %c\n", "device", omp_get_device_num(), (long)omp_get_num_devices(), 0.25, '!');
  }
  puts("passed");
}
