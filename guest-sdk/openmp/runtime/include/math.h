/* Both sides report a domain or a range error in `errno`, and only the device has flags for it. */
#include_next <math.h>

#undef math_errhandling
#define math_errhandling MATH_ERRNO
