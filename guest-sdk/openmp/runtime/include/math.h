/* Both sides report domain and range errors in `errno`. Only the device also has floating-point flags. */
#include_next <math.h>

#undef math_errhandling
#define math_errhandling MATH_ERRNO
