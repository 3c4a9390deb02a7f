/* Takes seeded random steps, and prints after each what is present and what both sides hold.
 * It keeps to what OpenMP defines, so any two right runtimes print the same. */
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { ARRAYS = 4, LENGTH = 32, STEPS = 400, MOST_DEPTH = 3 };

static uint64_t state;
static int steps, device;

static unsigned below(unsigned bound) {
  state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  return (state >> 20) % bound;
}

static struct array {
  unsigned *cells;
  /* The section that is mapped, or will be. It stays while a data region may still exit it. */
  unsigned first, count, regions;
  unsigned *associated;
} arrays[ARRAYS];

static struct parts { unsigned a[4], gap[2], b[4]; } parts;
static struct holder { unsigned tag, *cells; } holder;
static struct vector { unsigned count, *cells; } vector;
#pragma omp declare mapper(struct vector v) map(v, v.cells[0 : v.count])

unsigned global[4], linked[4];
#pragma omp declare target enter(global) link(linked)

static int is_present(const void *pointer) { return omp_target_is_present(pointer, device); }

static void show(const unsigned *cells, unsigned count) {
  unsigned presence = 0, here = 0, there = 0;
  for (unsigned i = 0; i < count; i++) {
    unsigned cell = 0, *address = omp_get_mapped_ptr(cells + i, device);
    if (address && omp_target_memcpy(&cell, address, sizeof cell, 0, 0, omp_get_initial_device(), device)) abort();
    presence |= (unsigned)is_present(cells + i) << i;
    here = here * 31 + cells[i], there = there * 31 + cell;
  }
  printf(" %x:%x:%x", presence, here, there);
}

static void show_all(const char *step, unsigned choice) {
  printf("%d %s/%u", steps, step, choice);
  for (int i = 0; i < ARRAYS; i++) show(arrays[i].cells, LENGTH);
  show(parts.a, 4), show(parts.b, 4), show(&holder.tag, 1), show(holder.cells, 8), show(global, 4);
  // LLVM 22 never releases the struct of a mapper itself.
  show(vector.cells, 8);
  printf(" %u\n", linked[1]);
}

#define STEP(number, directive) case number: { _Pragma(#directive) } break;
#define REGION(number, directive, ...) case number: _Pragma(#directive) { __VA_ARGS__; } break;
#define STIR(p, first, count) for (unsigned i = first; i < (first) + (count); i++) p[i] = p[i] * 3 + salt
#define FILL(p, first, count) for (unsigned i = first; i < (first) + (count); i++) p[i] = salt + i

static void take_steps(int count, int depth);

static void step_on_array(int depth) {
  struct array *array = &arrays[below(ARRAYS)];
  unsigned *p = array->cells, salt = below(1000), was_present = is_present(p + array->first);
  if (!was_present && !array->regions) array->first = below(LENGTH / 2), array->count = 1 + below(LENGTH / 2);
  unsigned f = array->first, n = array->count, inner = array->regions;
  if (was_present && below(2)) f += below(n), n = 1 + below(array->first + array->count - f);

  unsigned choice = below(depth < MOST_DEPTH ? 24 : 21);
  array->regions += choice > 20;
  switch (choice) {
    STEP(0, omp target enter data map(to : p[f : n]))
    STEP(1, omp target enter data map(always, to : p[f : n]))
    case 2:;
#pragma omp target enter data map(alloc : p[f : n])
      if (was_present) break;
      // New memory holds anything, until this.
    REGION(3, omp target map(from : p[f : n]), FILL(p, f, n))
    STEP(4, omp target exit data map(from : p[f : n]))
    STEP(5, omp target exit data map(always, from : p[f : n]))
    STEP(6, omp target exit data map(release : p[f : n]))
    STEP(7, omp target exit data map(delete : p[f : n]))
    STEP(8, omp target update to(p[f : n]))
    STEP(9, omp target update from(p[f : n]))
    REGION(10, omp target map(tofrom : p[f : n]), STIR(p, f, n))
    REGION(11, omp target map(to : p[f : n]), STIR(p, f, n))
    REGION(12, omp target map(always, tofrom : p[f : n]), STIR(p, f, n))
    REGION(13, omp target map(always, to : p[f : n]) firstprivate(salt), STIR(p, f, n))
    REGION(14, omp target map(tofrom : p[f : n]) if (salt % 2), STIR(p, f, n))
    case 15:
      if (!was_present) break;
      p += f;
#pragma omp target
      STIR(p, 0, n);
      break;
    case 16:
      if (!was_present) break;
#pragma omp target map(present, alloc : p[f : n])
      STIR(p, f, n);
      break;
    case 17:
#pragma omp target map(tofrom : p[f : n]) nowait depend(out : p[0])
      STIR(p, f, n);
#pragma omp taskwait
      break;
    case 18:
      if (array->associated && !inner) {
        if (omp_target_disassociate_ptr(p + array->first, device)) abort();
        omp_target_free(array->associated, device), array->associated = NULL;
      } else if (!was_present && !inner) {
        array->associated = omp_target_alloc(n * sizeof *p, device);
        if (omp_target_associate_ptr(p + f, array->associated, n * sizeof *p, 0, device)) abort();
#pragma omp target update to(p[f : n])
      }
      break;
    case 19: STIR(p, 0, LENGTH); break;
    case 20:
      p += f;
#pragma omp target data map(tofrom : p[0 : n]) use_device_ptr(p)
#pragma omp target is_device_ptr(p)
      STIR(p, 0, n);
      break;
    REGION(21, omp target data map(tofrom : p[f : n]), take_steps(below(6), depth + 1))
    REGION(22, omp target data map(to : p[f : n]), take_steps(below(6), depth + 1))
    REGION(23, omp target data map(ompx_hold, tofrom : p[f : n]), take_steps(below(6), depth + 1))
  }
  array->regions = inner;
  show_all("array", choice);
}

static void step_on_structs(void) {
  unsigned salt = below(1000), choice = below(20), *before = holder.cells;
  switch (choice) {
    STEP(0, omp target enter data map(to : parts.a, parts.b))
    STEP(1, omp target exit data map(from : parts.a) map(release : parts.b))
    REGION(2, omp target map(to : parts.a) map(tofrom : parts.b), STIR(parts.a, 0, 4); STIR(parts.b, 0, 4))
    STEP(3, omp target update from(parts.b[1 : 2]))
    STEP(4, omp target enter data map(to : holder, holder.cells[0 : 8]))
    STEP(5, omp target exit data map(from : holder, holder.cells[0 : 8]))
    REGION(6, omp target map(tofrom : holder, holder.cells[0 : 8]), holder.tag++; STIR(holder.cells, 0, 8))
    STEP(7, omp target update to(holder))
    STEP(8, omp target update from(holder))
    STEP(9, omp target enter data map(to : vector))
    STEP(10, omp target exit data map(from : vector))
    REGION(11, omp target map(tofrom : vector), STIR(vector.cells, 0, 8))
    STEP(12, omp target update from(vector))
    REGION(13, omp target, STIR(global, 0, 4))
    STEP(14, omp target update to(global[1 : 2]))
    STEP(15, omp target update from(global))
    REGION(16, omp target map(always, tofrom : global), STIR(global, 0, 4))
    REGION(17, omp target map(tofrom : linked), STIR(linked, 0, 4))
    default:
      STIR(parts.a, 0, 4); STIR(parts.b, 0, 4); STIR(holder.cells, 0, 8); STIR(vector.cells, 0, 8); STIR(global, 0, 4);
  }
  if (holder.cells != before) abort();
  show_all("struct", choice);
}

static void take_steps(int count, int depth) {
  for (; count > 0 && steps < STEPS; count--, steps++)
    if (below(3)) step_on_array(depth);
    else step_on_structs();
}

int main(int argc, char **argv) {
  state = 88172645463325252u + 7919u * atoi(argv[argc - 1]);
  device = omp_get_default_device();
  for (int i = 0; i < ARRAYS; i++) arrays[i].cells = calloc(LENGTH, sizeof(unsigned));
  holder.cells = calloc(8, sizeof(unsigned));
  vector = (struct vector){8, calloc(8, sizeof(unsigned))};
  // LLVM binds globals at the first region.
#pragma omp target
  {}
  take_steps(STEPS, 0);
}
