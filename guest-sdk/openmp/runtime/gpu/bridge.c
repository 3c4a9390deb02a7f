/* What a GPU's image needs beside LLVM's device runtime and the maths. It is compiled as one file for the
 * GPU of each link. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "openmp.h"
#include "support.h"

#ifdef __NVPTX__
#include "nvidia.h"
#else
#include "amd.h"
#endif
