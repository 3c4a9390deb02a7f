/* Prints and parses seeded numbers in many ways. The output must be the same as with glibc. */
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "check.h"

static uint64_t draw(void) {
  static uint64_t state = 88172645463325252u;
  return state ^= state << 13, state ^= state >> 7, state ^= state << 17;
}

/* Any bits, short decimals, exact ties, and the neighbours of powers of ten. */
static double any_number(void) {
  uint64_t bits = draw();
  char text[32];
  double value;
  switch (draw() % 4) {
    case 0: return memcpy(&value, &bits, sizeof value), isnan(value) ? 0 : value;
    case 1: return (int32_t)bits / 1000.0;
    case 2: return ldexp(bits % 4096, -(int)(draw() % 16));
    default: return sprintf(text, "1e%d", (int)(bits % 60) - 30), nextafter(atof(text), draw() % 3 * atof(text));
  }
}

static void print(double value) {
  char format[16], text[24];
  const char *flags = (const char *[]){"", "+", " ", "-", "0", "+0", "#"}[draw() % 7];
  // glibc loses the zeros of "%#g" where rounding adds a digit.
  sprintf(format, "%%%s*.*%c", flags, "feEFgG"[draw() % (*flags == '#' ? 4 : 6)]);
  int width = draw() % 24, precision = (int)(draw() % 24) - 1, room = draw() % sizeof text;
  int length = snprintf(strcpy(text, "untouched"), room, format, width, precision, value);
  printf(format, width, precision, value), printf("|%d|%s|", length, text);
}

static void parse(const char *text) {
  char *end;
  errno = 0;
  double wide = strtod(text, &end), scanned = 0;
  int is_out_of_range = errno == ERANGE && (isinf(wide) || wide == 0);
  float narrow = strtof(text, NULL);
  if (!*end && *text) CHECK(sscanf(text, "%lf", &scanned) == 1 && scanned == wide);
  printf("%s %.17g %.9g %d %d\n", text, wide, narrow, (int)(end - text), is_out_of_range);
}

int main(void) {
  const char *odd[] = {"",  "-0", ".5", "5.", ".", "1e", "1e+", "0x1p3", "0x", "inf", " +1.5e3x", "1e400", "1e-400", "0e999",
                       "9007199254740993", "16777217", "0.000000000000000000000000001", "18446744073709551616", "1e0005"};
  for (size_t i = 0; i < sizeof odd / sizeof *odd; i++) parse(odd[i]);
  double edges[] = {0, -0.0, 0.5, 1.5, 0.75, 999999.5, 9.9999995e-5, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, INFINITY, 0x1p63, 1e22};
  for (int i = 0; i < 60000; i++) {
    double value = i < 2000 ? edges[i % (sizeof edges / sizeof *edges)] : any_number();
    char text[64];
    print(value), snprintf(text, sizeof text, "%.*g", 1 + (int)(draw() % 21), value), parse(text);
  }

  // Numbers straddle the stream's buffer, and a width ends one early.
  static char all[1 << 16];
  for (int i = 0, used = 0; i < 5000; i++) used += sprintf(all + used, "%.3f ", i * 1.125);
  FILE *stream = fmemopen(all, strlen(all) - 1, "r");
  double first, second;
  for (int i = 0; i < 5000; i++) CHECK(fscanf(stream, "%lf", &first) == 1 && first == i * 1.125);
  CHECK(feof(stream) && sscanf("1.2534", "%4lf%lf", &first, &second) == 2 && first == 1.25 && second == 34);
}
