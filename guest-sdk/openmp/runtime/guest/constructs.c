#include "constructs.h"

struct memo offhost_constructs[STEP_UPDATE + 1];

struct construct *offhost_add_construct(const location_t *location, enum step step, const struct clauses *clauses,
                                        const void *region) {
  struct construct *construct = offhost_allocate(sizeof *construct);
  *construct = (struct construct){.types = clauses->types,
                                  .names = clauses->names,
                                  .region = region,
                                  .next = memo_get(&offhost_constructs[step], location)};
  offhost_memo_set(&offhost_constructs[step], location, construct);
  return construct;
}

void offhost_make_list(struct construct *construct, const location_t *location, enum step step,
                       const struct clauses *clauses, uint32_t count) {
  offhost_start_list(&construct->list, location, step);
  offhost_add_clauses(&construct->list, clauses, count);
  uint64_t all_types = 0;
  uint32_t sections = 0;
  for (uint32_t i = 0; i < count; i++) {
    all_types |= clauses->types[i];
    sections += !(clauses->types[i] & (MAP_ATTACH_ONLY | MAP_BY_VALUE | MAP_PRIVATE));
  }
  construct->is_plain = !clauses->mappers && sections == construct->list.count &&
                        !(all_types & (MAP_THROUGH_POINTER | MAP_RETURNS_ADDRESS | MAP_STRIDED));
}
