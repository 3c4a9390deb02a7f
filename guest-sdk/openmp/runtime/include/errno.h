/* The device updates `errno` in `__errno_location`, so the compiler must call that at each use and not treat it as
 * constant. */
#ifndef OFFHOST_ERRNO_H
#define OFFHOST_ERRNO_H

#define __errno_location __constant_errno_location
#include_next <errno.h>
#undef __errno_location

#ifdef __cplusplus
extern "C"
#endif
    int *__errno_location(void) __attribute__((__nothrow__));

#endif
