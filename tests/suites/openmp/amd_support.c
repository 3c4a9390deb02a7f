/* A kernel that uses what `offhost cc` gives AMD's GPUs for `printf` and `malloc`. */
#include <offhost_kernel.h>

#include "GPU/heap.h"
#include "GPU/print_buffer.h"

__attribute__((visibility("protected"))) struct heap_pool __omp_rtl_device_memory_pool;

static void print(const char *format, ...) {
  va_list values;
  va_start(values, format);
  record_print(format, values);
}

/* Blocks are apart while they are in use, and come back when they are freed. */
static int heap_works(void) {
  char *first = take_from_heap(3 << 20), *second = take_from_heap(100), *third = take_from_heap(100);
  int works = first && second && third && (second >= third + 100 || third >= second + 100) && !take_from_heap(5 << 20);
  give_to_heap(first), give_to_heap(second), give_to_heap(third);
  return works;
}

OH_KERNEL(increment, (uint32_t *, x)) {
  OH_ONCE {
    ++*x;
    print("heap %d, %s|%*.2f|%ld|%x|%c|%s|100%%\n", heap_works(), "text", 5, 2.5, -7L, 255, 'z', (char *)0);
  }
}
