/* `va_arg` for device code. `include/offhost/device.h` redirects it here. */
#include "variadics.h"

#include <stddef.h>

#include "support.h"

/* Results of __builtin_classify_type. */
enum { REAL_CLASS = 8, LAST_WORD_CLASS = 5 };

void *__offhost_next_argument(struct variadics *list, int type_class, size_t bytes) {
  bool is_real = type_class == REAL_CLASS;
  if (!is_real && (type_class > LAST_WORD_CLASS || bytes > 8))
    offhost_fail("in a region, `va_arg` takes only pointers, real numbers and integers of up to 64 bits");

  uint32_t *offset = is_real ? &list->float_offset : &list->integer_offset;
  if (*offset < (is_real ? FLOAT_REGISTERS_END : INTEGER_REGISTERS_END)) {
    char *argument = list->registers + *offset;
    *offset += is_real ? 16 : 8;
    return argument;
  }
  bytes = bytes < 8 ? 8 : bytes;
  list->stack = __builtin_align_up(list->stack, bytes) + bytes;
  return list->stack - bytes;
}
