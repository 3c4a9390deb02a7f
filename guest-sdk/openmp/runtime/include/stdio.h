/* musl puts these in parentheses, and then no directive can name them. */
#include_next <stdio.h>

#undef stdin
#undef stdout
#undef stderr
#define stdin stdin
#define stdout stdout
#define stderr stderr
