/* Prints the worst error of each of the kernel header's functions, against the C library's of long
 * double: the name, the error in units in the last place, and the arguments. */
#include <float.h>
#include <math.h>
#include <offhost_kernel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *name;
  long double (*exact)(long double, long double);
  double (*of_double)(double, double);
  float (*of_float)(float, float);
} Function;

static long double rsqrtl(long double x) { return 1 / sqrtl(x); }

#define ONE(each, name) each(name, (x))
#define TWO(each, name) each(name, (x, y))
#define FUNCTIONS(f)                                                                              \
  ONE(f, sqrt) ONE(f, fabs) ONE(f, floor) ONE(f, ceil) ONE(f, trunc) ONE(f, round) ONE(f, rint)   \
  TWO(f, copysign) TWO(f, fmin) TWO(f, fmax) ONE(f, rsqrt) ONE(f, exp) ONE(f, exp2) ONE(f, expm1) \
  ONE(f, log) ONE(f, log2) ONE(f, log10) ONE(f, log1p) TWO(f, pow) ONE(f, sinh) ONE(f, cosh)      \
  ONE(f, tanh) ONE(f, sin) ONE(f, cos) ONE(f, tan) ONE(f, asin) ONE(f, acos) ONE(f, atan) TWO(f, atan2)
#define DEFINE(name, arguments)                                                               \
  static long double name##_exact(long double x, long double y) { return name##l arguments; } \
  static double name##_double(double x, double y) { return oh_##name arguments; }             \
  static float name##_float(float x, float y) { return oh_##name##f arguments; }
#define LIST(name, arguments) {#name, name##_exact, name##_double, name##_float},
FUNCTIONS(DEFINE)
static const Function functions[] = {FUNCTIONS(LIST)};

static const double special[] = {
    0, 0.5, 1, 1.5, 2, 2.5, 3, 40, 88.7, 89.2, 103.9, 709.7, 710.3, 745.1, 1024, 1074, 32768, M_PI / 4, M_PI / 2,
    M_PI, 0x1p23 + 1, 0x1p52 + 1, 0x1p30, 1 - 0x1p-53, 1 + 0x1p-52, 1 - 0x1p-24, 1 + 0x1p-23, 0.5 - 0x1p-54,
    0.5 - 0x1p-25, FLT_TRUE_MIN, FLT_MIN, FLT_MAX, DBL_TRUE_MIN, DBL_MIN, DBL_MAX, INFINITY, NAN,
    /* A double and a float that lie extremely near to a multiple of pi/2. */
    0x1.6ac5b262ca1ffp+849, 0x1.f37c8ap+95};

typedef struct {
  const Function *function;
  int is_float;
  double error, x, y;
} Worst;

static void try(Worst *worst, double x, double y) {
  const Function *f = worst->function;
  if (worst->is_float) x = (float)x, y = (float)y;
  /* C leaves open which of two zeros is the lesser. */
  if (x == 0 && y == 0 && strncmp(f->name, "fm", 2) == 0) return;
  long double exact = f->exact(x, y);
  double got = worst->is_float ? f->of_float(x, y) : f->of_double(x, y);
  double rounded = worst->is_float ? (float)exact : (double)exact, error;
  if (isnan(exact) || isnan(got)) {
    error = isnan(exact) && isnan(got) ? 0 : INFINITY;
  } else if (!signbit(got) != !signbit(exact)) {
    error = INFINITY;
  } else if (exact == 0 || isinf(rounded)) {
    error = got == rounded ? 0 : INFINITY;
  } else {
    int least = worst->is_float ? FLT_MIN_EXP : DBL_MIN_EXP, digits = worst->is_float ? FLT_MANT_DIG : DBL_MANT_DIG;
    int exponent = ilogbl(exact) + 1;
    error = got == rounded ? 0 : ldexpl(fabsl(got - exact), digits - (exponent > least ? exponent : least));
  }
  if (error > worst->error) worst->error = error, worst->x = x, worst->y = y;
}

/* Two draws, as one has fewer bits than a double. */
static double between(double low, double high) { return low + (high - low) * (drand48() + drand48() * 0x1p-48); }
static double sized(double low, double high) { return copysign(exp2(between(low, high)) * between(1, 2), between(-1, 1)); }

static void sweep(Worst *worst, long rounds) {
  size_t count = sizeof special / sizeof *special;
  for (size_t i = 0; i < 2 * count; i++)
    for (size_t j = 0; j < 2 * count; j++) try(worst, special[i / 2] * (i % 2 ? -1 : 1), special[j / 2] * (j % 2 ? -1 : 1));

  double range = worst->is_float ? 150 : 1075;
  while (rounds--) {
    try(worst, sized(-range, range), sized(-range, range));
    try(worst, sized(-30, 35), sized(-8, 8));
    try(worst, between(-1, 1), between(-1, 1));
    try(worst, between(-8, 8), rint(between(-40, 40)));
    try(worst, between(-range, range), between(-8, 8));
    try(worst, rint(sized(0, 32)) * M_PI_2, 1);
    /* Powers from all of the range, which magnify the error of the logarithm. */
    double base = 1 + sized(-20, -1);
    try(worst, base, between(-range, range) / log2(base));
  }
}

int main(int count, char **arguments) {
  if (count != 2) return fputs("usage: maths ROUNDS\n", stderr), 2;
  for (size_t i = 0; i < 2 * sizeof functions / sizeof *functions; i++) {
    Worst worst = {.function = &functions[i / 2], .is_float = i % 2};
    sweep(&worst, atol(arguments[1]));
    printf("%s %.2f %s %a %a\n", worst.function->name, worst.error, i % 2 ? "float" : "double", worst.x, worst.y);
  }
}
