/* What libc gives in a region and on the host. The output is compared with a native build's. */
#define _GNU_SOURCE
#include <complex.h>
#include <errno.h>
#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#include "check.h"

#pragma omp begin declare target
static const char *error_name(void) {
  int number = errno;
  errno = 0;
  return number == EDOM ? "EDOM" : number == ERANGE ? "ERANGE" : number ? "other" : "none";
}

static void errors(volatile double one) {
  volatile double kept;
  errno = 0;
  kept = sqrt(-one), printf("%s ", error_name());
  kept = log(one - 1), printf("%s ", error_name());
  kept = exp(one * 1000), printf("%s ", error_name());
  kept = powf(one / 2, 500), printf("%s ", error_name());
  kept = acosl(one * 2), printf("%s ", error_name());
  kept = sin(one - 1), printf("%s ", error_name());
  kept = strtol("99999999999999999999", NULL, 10), printf("%s ", error_name());
  printf("%d\n", strstr(strerror(EINVAL), "Invalid argument") != NULL);
}

static void long_doubles(volatile long double third) {
  char text[64];
  int quotient;
  snprintf(text, sizeof text, "%d %.18Lf %g %s %La", 7, third, 0.5, "x", (long double)0);
  printf("%s %.17Le %.15Lf ", text, strtold("1.25e4000", NULL), sinl(third) + remquol(7, 2, &quotient));
  printf("%d %d %.17g %Lg\n", quotient, !!signbit(-third), nexttoward(1, 1 + third), -third * 3);
}

static void structs_by_value(volatile double two) {
  double complex z = cpow(two + I, two) * csqrt(-two * two) / (two - I);
  float complex f = cexpf(I * (float)two) * (float complex)z;
  long double complex l = csqrtl(z) * z;
  printf("%.10f %.10f %.4f %.10Lf %.10f ", creal(z), cimag(z), cimagf(f), creall(l), cabs(z));
  printf("%d %ld\n", div(17 * two, 5).rem, ldiv(17 * two, 5).quot);
}

static double total(int count, ...) {
  va_list values, again;
  va_start(values, count);
  va_copy(again, values);
  double sum = 0;
  for (int i = 0; i < count; i++) sum += va_arg(values, int) * va_arg(values, double);
  sum += va_arg(values, long double) + *va_arg(values, const char *) + va_arg(again, int);
  va_end(values), va_end(again);
  return sum;
}

static void say(const char *format, ...) {
  va_list values;
  va_start(values, format);
  vprintf(format, values);
  va_end(values);
}

static int by_tens(const void *a, const void *b) { return *(const int *)a / 10 - *(const int *)b / 10; }

static void leave(jmp_buf place, int depth) { depth ? leave(place, depth - 1) : longjmp(place, 5); }

static void everything(void) {
  errors(1), long_doubles(1 / 3.0L), structs_by_value(2);
  say("%g %" PRId64 "\n", total(9, 1, .5, 2, .5, 3, .5, 4, .5, 5, .5, 6, .5, 7, .5, 8, .5, 9, .5, 100.0L, "A"),
      INT64_MAX);

  int cells[] = {31, 12, 35, 11, 33, 19, 30, 15, 38, 10, 32, 17, 36}, parsed;
  qsort(cells, 13, sizeof *cells, by_tens);
  for (int i = 0; i < 13; i++) printf("%d ", cells[i]);
  unsigned seed = 4;
  srandom(9), printf("%ld %d ", random(), rand_r(&seed));
  printf("%d ", sscanf("42", "%d", &parsed) * parsed);

  jmp_buf place;
  switch (setjmp(place)) {
    case 0: leave(place, 3);
    case 5: puts("jumped");
  }
  fflush(stdout);
}
#pragma omp end declare target

static long widened(long value, float scale) { return value * scale; }
static int remembered;
static int remember(const int *cell) { return remembered = *cell; }

/* ISO C forbids these calls, but x86-64 allows them. */
static void calls_of_other_types(void) {
  void (*volatile hook)(const int *, int) = (void *)remember;
  int (*volatile swapped)(float, long) = (void *)widened;
  hook(&(int){8}, 0);
  printf("%d %d\n", remembered, swapped(1.5f, 4));
}

int main(void) {
  everything();
#pragma omp target
  {
    everything();
    volatile double third = 1, zero = 0;
    CHECK(fesetround(FE_UPWARD) == 0 && nearbyint(third / 3) == 1 && fesetround(FE_TONEAREST) == 0);
    feclearexcept(FE_ALL_EXCEPT), third /= zero;
    CHECK(fetestexcept(FE_ALL_EXCEPT) == FE_DIVBYZERO);
  }
  calls_of_other_types();

  for (size_t bytes = 1; bytes < 200; bytes += 7)
    CHECK((uintptr_t)malloc(bytes) % 16 == 0 && aligned_alloc(64, bytes) &&
          (uintptr_t)aligned_alloc(64, bytes) % 64 == 0);

  // The functions that the device takes from glibc are given these.
  printf("%zu %zu %zu %zu %zu ", sizeof(struct timespec), offsetof(struct timespec, tv_nsec), sizeof(struct timeval),
         sizeof(fenv_t), sizeof(fexcept_t));
  printf("%d %d %d %ld %d ", CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID, (long)CLOCKS_PER_SEC, RAND_MAX);
  printf("%d %d %d %d %zu\n", FE_UPWARD, FE_ALL_EXCEPT, FP_SUBNORMAL, FP_ILOGBNAN, _Alignof(max_align_t));
}
