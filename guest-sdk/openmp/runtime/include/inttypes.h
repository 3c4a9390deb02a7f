/* `int64_t` is a `long`, as on Linux. */
#include_next <inttypes.h>

#undef __PRI64
#define __PRI64 "l"
