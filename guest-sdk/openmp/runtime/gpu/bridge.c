/* The functions that a GPU's image needs in addition to LLVM's device runtime and the maths library. Each link compiles
 * this one file for its GPU. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

void *malloc(size_t);
void free(void *);
int printf(const char *, ...);
void __assert_fail(const char *condition, const char *file, unsigned line, const char *function);

#include "openmp.h"
#include "schedules.h"
#include "support.h"

#ifdef __NVPTX__
#include "nvidia.h"
#else
#include "amd.h"
#endif
