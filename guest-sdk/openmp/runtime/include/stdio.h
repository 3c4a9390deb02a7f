/* musl's macros put these names in parentheses, which an OpenMP clause does not accept. */
#include_next <stdio.h>

#undef stdin
#undef stdout
#undef stderr
#define stdin stdin
#define stdout stdout
#define stderr stderr
