#include <offhost_kernel.h>

OH_KERNEL(increment, (uint32_t *, x)) { OH_ONCE ++*x; }

OH_KERNEL(write_wildly, (volatile uint32_t *, address)) { OH_ONCE *address = 1; }

OH_KERNEL(spin, (volatile uint32_t *, flag)) {
  while (!*flag) {}
}
