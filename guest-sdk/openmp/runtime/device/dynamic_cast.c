/* `dynamic_cast` for mapped objects. libstdc++'s version would dereference the guest's vtable pointers. */
#include <stddef.h>

#include "support.h"

/* A class's `type_info`, as the Itanium C++ ABI lays it out. */
struct class {
  const void *const *vtable;
  const char *name;
  union {
    const struct class *only_base;
    struct {
      uint32_t flags, base_count;
      struct base {
        const struct class *class;
        long offset_and_flags;
      } bases[];
    };
  };
};
enum { BASE_IS_VIRTUAL = 1, BASE_IS_PUBLIC = 2, BASE_OFFSET_SHIFT = 8, VTABLE_PREFIX_WORDS = 2 };

extern const void *const with_one_base[] __asm__("_ZTVN10__cxxabiv120__si_class_type_infoE");
extern const void *const with_other_bases[] __asm__("_ZTVN10__cxxabiv121__vmi_class_type_infoE");

struct object {
  const struct class *class;
  const char *address;
};

static const char *vtable_of(const char *object) {
  const void *vtable = *(const void *const *)object;
  return is_guests(vtable) ? offhost_own_vtable(vtable) : vtable;
}

/* A search among an object and its bases. */
struct search {
  const struct class *class;
  /* If this has an address, only an object that has it as a public base matches. */
  struct object part;
  const char *found;
  bool is_public, is_ambiguous;
};

static void visit(struct search *, struct object, bool is_public);

static bool has_public_part(struct object whole, struct object part) {
  struct search search = {part.class, .part = part};
  visit(&search, whole, true);
  return search.is_public;
}

static bool counts(const struct search *search, struct object object) {
  if (object.class != search->class) return false;
  if (!search->part.address) return true;
  if (object.class == search->part.class) return object.address == search->part.address;
  return has_public_part(object, search->part);
}

static void visit(struct search *search, struct object object, bool is_public) {
  if (counts(search, object)) {
    search->is_ambiguous |= search->found && search->found != object.address;
    search->found = object.address, search->is_public |= is_public;
  }
  const struct class *class = object.class;
  if (class->vtable == with_one_base + VTABLE_PREFIX_WORDS)
    visit(search, (struct object){class->only_base, object.address}, is_public);
  if (class->vtable != with_other_bases + VTABLE_PREFIX_WORDS) return;
  for (const struct base *base = class->bases; base < class->bases + class->base_count; base++) {
    long offset = base->offset_and_flags >> BASE_OFFSET_SHIFT;
    if (base->offset_and_flags & BASE_IS_VIRTUAL) offset = *(const long *)(vtable_of(object.address) + offset);
    visit(search, (struct object){base->class, object.address + offset},
          is_public && base->offset_and_flags & BASE_IS_PUBLIC);
  }
}

const void *__real___dynamic_cast(const void *, const struct class *, const struct class *, ptrdiff_t);

const void *__wrap___dynamic_cast(const char *address, const struct class *from, const struct class *to,
                                  ptrdiff_t hint) {
  if (!is_guests(*(const void *const *)address)) return __real___dynamic_cast(address, from, to, hint);
  const char *vtable = vtable_of(address);
  struct object part = {from, address};
  struct object whole = {((const struct class *const *)vtable)[-1], address + ((const long *)vtable)[-2]};

  struct search down = {to, .part = part}, across = {.class = to};
  visit(&down, whole, true);
  if (down.found && !down.is_ambiguous) return down.found;
  visit(&across, whole, true);
  return across.is_public && !across.is_ambiguous && has_public_part(whole, part) ? across.found : NULL;
}
