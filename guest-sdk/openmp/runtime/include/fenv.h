/* The device has x86-64's flags for floating-point exceptions, which WebAssembly lacks. */
#include_next <fenv.h>

#undef FE_ALL_EXCEPT
#define FE_INVALID 0x01
#define FE_DIVBYZERO 0x04
#define FE_OVERFLOW 0x08
#define FE_UNDERFLOW 0x10
#define FE_INEXACT 0x20
#define FE_ALL_EXCEPT 0x3d
