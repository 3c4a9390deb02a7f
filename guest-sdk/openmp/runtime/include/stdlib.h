/* glibc's brings these along, and programs rely on it for `uint`, `ssize_t` and their kin. */
#include_next <stdlib.h>

#if defined(_GNU_SOURCE) || defined(_BSD_SOURCE)
#include <sys/types.h>
#endif
