/* The few functions of the C and C++ libraries that kernels commonly need, beyond maths. */

int puts(const char *text) { return printf("%s\n", text), 0; }
int putchar(int character) { return printf("%c", character), character; }
void abort(void) { __builtin_trap(); }

int abs(int value) { return value < 0 ? -value : value; }
long labs(long value) { return value < 0 ? -value : value; }
long long llabs(long long value) { return value < 0 ? -value : value; }

/* The back ends expand these builtins in place. */
void *memcpy(void *to, const void *from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
void *memmove(void *to, const void *from, size_t bytes) { return __builtin_memmove(to, from, bytes); }
void *memset(void *to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }

size_t strlen(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

int strncmp(const char *a, const char *b, size_t most) {
  for (; most > 0 && *a && *a == *b; most--) a++, b++;
  return most > 0 ? (unsigned char)*a - (unsigned char)*b : 0;
}

int strcmp(const char *a, const char *b) { return strncmp(a, b, SIZE_MAX); }

void *calloc(size_t count, size_t size) {
  size_t bytes;
  void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : malloc(bytes);
  return memory ? memset(memory, 0, bytes) : NULL;
}

#define FAIL(reason) __assert_fail(reason, "the C++ library", 0, "")

/* `new`, `new[]`, and `delete` and `delete[]` with and without a size. A GPU cannot throw. */
void *_Znwm(size_t bytes) {
  void *memory = malloc(bytes ? bytes : 1);
  if (!memory) FAIL("the device's heap has room for `new`");
  return memory;
}
void *_Znam(size_t bytes) { return _Znwm(bytes); }
void _ZdlPv(void *memory) { free(memory); }
void _ZdaPv(void *memory) { free(memory); }
void _ZdlPvm(void *memory, size_t) { free(memory); }
void _ZdaPvm(void *memory, size_t) { free(memory); }

void __cxa_pure_virtual(void) { FAIL("no pure virtual function is called"); }
