#ifndef OFFHOST_VARIADICS_H
#define OFFHOST_VARIADICS_H

#include <stdint.h>

/* The `va_list` of x86-64. */
struct variadics {
  /* The offsets in `registers` of the next argument of each kind. */
  uint32_t integer_offset, float_offset;
  char *stack, *registers;
};

enum { INTEGER_REGISTERS_END = 48, FLOAT_REGISTERS_END = 176 };

#endif
