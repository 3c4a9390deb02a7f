/* No exception can be caught, so a `throw` says what it threw and ends the program. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As the Itanium ABI lays them out. Only a class with one base has the last field. */
struct type {
  void *const *table;
  const char *name;
  const struct type *base;
};
struct exception {
  const struct {
    void *destructors[2];
    const char *(*what)(const struct exception *);
  } *table;
};
extern __attribute__((weak)) void *const one_base[] __asm__("_ZTVN10__cxxabiv120__si_class_type_infoE");

void __wrap___cxa_throw(const struct exception *thrown, const struct type *type, void *) {
  const struct type *root = type;
  while (root->table == one_base + 2) root = root->base;
  fflush(NULL);
  fprintf(stderr, "a guest cannot catch exceptions, and `%s` was thrown", type->name);
  if (strcmp(root->name, "St9exception") == 0) fprintf(stderr, ": %s", thrown->table->what(thrown));
  fputc('\n', stderr);
  abort();
}
