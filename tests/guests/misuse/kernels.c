#include <offhost_kernel.h>

OH_GLOBAL int32_t total;

OH_KERNEL(add, (const int32_t *, from), (int32_t, more)) { OH_ONCE total = *from + more; }
