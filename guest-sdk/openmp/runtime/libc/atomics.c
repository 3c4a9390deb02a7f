/* Atomics of any size, for one thread. Emscripten's versions take a 32-bit size, but clang passes 64 bits. */
#include <stdbool.h>
#include <string.h>

void atomic_load(size_t, const void *, void *, int) __asm__("__atomic_load");
void atomic_store(size_t, void *, const void *, int) __asm__("__atomic_store");
void atomic_exchange(size_t, char *, const char *, char *, int) __asm__("__atomic_exchange");
bool atomic_compare_exchange(size_t, void *, void *, const void *, int, int) __asm__("__atomic_compare_exchange");

void atomic_load(size_t size, const void *place, void *value, int) { memmove(value, place, size); }
void atomic_store(size_t size, void *place, const void *value, int) { memmove(place, value, size); }

void atomic_exchange(size_t size, char *place, const char *value, char *old, int) {
  for (size_t i = 0; i < size; i++) {
    char before = place[i];
    place[i] = value[i], old[i] = before;
  }
}

bool atomic_compare_exchange(size_t size, void *place, void *expected, const void *desired, int, int) {
  bool is_expected = memcmp(place, expected, size) == 0;
  memmove(is_expected ? place : expected, is_expected ? desired : place, size);
  return is_expected;
}
