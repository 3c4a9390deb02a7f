/* Adapts glibc's streams and `printf` family to code that was compiled with the guest's headers. */
#include <printf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"
#include "variadics.h"

/* A region that names `stdout` or `stderr` has the guest's pointer. This translates it to the device's stream. */
static FILE *own(FILE *stream) {
  if (!stream || !is_guests(stream)) return stream;
  const volatile uint64_t *guests = offhost_configuration()->streams;
  if ((uintptr_t)stream == guests[0]) return stdout;
  if ((uintptr_t)stream == guests[1]) return stderr;
  offhost_fail("of the host's streams, a region can use only `stdout` and `stderr`");
}

#define WRAP(result, name, parameters, arguments) \
  result __real_##name parameters;                \
  result __wrap_##name parameters { return __real_##name arguments; }

WRAP(int, fflush, (FILE * stream), (own(stream)))
WRAP(int, fputc, (int byte, FILE *stream), (byte, own(stream)))
WRAP(int, putc, (int byte, FILE *stream), (byte, own(stream)))
WRAP(int, fputs, (const char *text, FILE *stream), (text, own(stream)))
WRAP(size_t, fwrite, (const void *items, size_t size, size_t count, FILE *stream), (items, size, count, own(stream)))

/* Converts a 128-bit `long double` to the 80-bit form that glibc takes. Their exponents have the same width. */
static void write_extended(char *place, long double value) {
  unsigned __int128 bits;
  memcpy(&bits, &value, sizeof bits);
  uint16_t sign_and_exponent = bits >> 112;
  uint64_t mantissa = (uint64_t)(bits >> 49) << 1 >> 1 | (uint64_t)((sign_and_exponent & 0x7fff) != 0) << 63;
  if (bits >> 48 & 1 && ++mantissa == 0) mantissa = (uint64_t)1 << 63, sign_and_exponent++;
  memcpy(place, &mantissa, 8), memcpy(place + 8, &sign_and_exponent, 2);
}

/* If the format has a `long double`, copies the arguments to the layout that glibc expects, and points `values` at the
 * copy. Returns the copy, which the caller frees. */
static void *with_extended_reals(const char *format, va_list values) {
  size_t count = strchr(format, 'L') ? parse_printf_format(format, 0, NULL) : 0;
  if (count == 0) return NULL;
  int types[count];
  parse_printf_format(format, count, types);
  char *start = malloc(24 * count), *next = start;
  if (!start) offhost_fail("the device has no memory left for `printf`");
  for (size_t i = 0; i < count; i++, next += 8) {
    if (types[i] == (PA_DOUBLE | PA_FLAG_LONG_DOUBLE)) {
      next = __builtin_align_up(next, 16) + 8;
      write_extended(next - 8, va_arg(values, long double));
    } else if (types[i] == PA_DOUBLE) {
      *(double *)next = va_arg(values, double);
    } else {
      *(long *)next = va_arg(values, long);
    }
  }
  *(struct variadics *)values = (struct variadics){INTEGER_REGISTERS_END, FLOAT_REGISTERS_END, start, NULL};
  return start;
}

#define LIST(...) __VA_ARGS__
#define WITH_DOTS(name, parameters, arguments)                 \
  int __wrap_##name(LIST parameters const char *format, ...) { \
    va_list values;                                            \
    va_start(values, format);                                  \
    return __wrap_v##name(LIST arguments format, values);      \
  }
#define PRINTER(name, parameters, arguments, own_arguments)                \
  int __real_v##name(LIST parameters const char *, va_list);               \
  int __wrap_v##name(LIST parameters const char *format, va_list values) { \
    void *memory = with_extended_reals(format, values);                    \
    int written = __real_v##name(LIST own_arguments format, values);       \
    free(memory);                                                          \
    return written;                                                        \
  }                                                                        \
  WITH_DOTS(name, parameters, arguments)

PRINTER(printf, (), (), ())
PRINTER(fprintf, (FILE * stream, ), (stream, ), (own(stream), ))
PRINTER(sprintf, (char *text, ), (text, ), (text, ))
PRINTER(snprintf, (char *text, size_t size, ), (text, size, ), (text, size, ))

int __wrap_vsscanf(const char *text, const char *format, va_list values) {
  for (const char *percent = format; (percent = strchr(percent, '%')); percent++)
    if (percent[1 + strspn(percent + 1, "0123456789$")] == 'L')
      offhost_fail("in a region, `sscanf` cannot read a `long double`; use `strtold`");
  int __isoc99_vsscanf(const char *, const char *, va_list);
  return __isoc99_vsscanf(text, format, values);
}

WITH_DOTS(sscanf, (const char *text, ), (text, ))
