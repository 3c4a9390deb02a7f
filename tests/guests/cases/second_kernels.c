#include <offhost_kernel.h>

/* The first image has these names too. */
OH_GLOBAL int32_t launches = 1000;

OH_KERNEL(count_launch) { OH_ONCE launches += 10; }
