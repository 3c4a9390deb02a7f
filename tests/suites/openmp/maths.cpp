/* Compares each call in "calls.h" on the device and on the host, for both precisions. */
#include <cmath>
#include <limits>

#include "check.h"

enum { MOST_CALLS = 64 };

template <class Real> void evaluate(Real x, Real y, double *results) {
  int e;
  Real w;
#define COMPARE(...) *results++ = std::__VA_ARGS__;
#include "calls.h"
#undef COMPARE
}

template <class Real> void compare(Real x, Real y) {
  double theirs[MOST_CALLS], ours[MOST_CALLS], *device = theirs, *host = ours;
#pragma omp target map(from : theirs[0 : MOST_CALLS])
  evaluate(x, y, theirs);
  evaluate(x, y, ours);
#define COMPARE(...)                                                                                \
  if (*device != *host && !(std::isnan(*device) && std::isnan(*host)) &&                            \
      !(std::fabs(*device - *host) <= 16 * std::numeric_limits<Real>::epsilon() * std::fabs(*host))) \
    printf("%s for %g: %.17g, not %.17g\n", #__VA_ARGS__, (double)x, *device, *host);               \
  device++, host++;
#include "calls.h"
}

int main() {
  for (double x : {0.3, -0.75, 1.5, 2.5, -7.25, 31.0, 1e-20, 123456.789}) compare<double>(x, 1.75), compare<float>(x, -3);
  puts("agreed");
}
