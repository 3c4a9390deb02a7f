/* glibc's stdlib.h includes sys/types.h, and programs rely on that for types such as `uint` and `ssize_t`. */
#include_next <stdlib.h>

#if defined(_GNU_SOURCE) || defined(_BSD_SOURCE)
#include <sys/types.h>
#endif
