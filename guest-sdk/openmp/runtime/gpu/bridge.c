/* What a GPU's image needs beside LLVM's device runtime and the maths. It is compiled as one file for the
 * GPU of each link. */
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
