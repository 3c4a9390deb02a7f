/* `printf`, `assert` and `malloc` for AMD GPUs, whose runtime has neither `printf` nor a heap that can be freed. */
#include "heap.h"
#include "print_buffer.h"

int printf(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  return record_print(format, arguments);
}

void __assert_fail(const char *condition, const char *file, unsigned line, const char *function) {
  printf("%s:%u: %s: Assertion `%s' failed.\n", file, line, function, condition);
  __builtin_trap();
}

/* LLVM's runtime prints its own errors through these. */
void *stdout;
int rpc_fprintf(void *, const char *format, void *, size_t) { return printf("%s", format); }

void *malloc(size_t bytes) { return take_from_heap(bytes); }
void free(void *memory) { give_to_heap(memory); }
