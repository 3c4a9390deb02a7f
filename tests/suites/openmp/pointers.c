/* Pointers that lie outside the sections that were mapped through them. */
#include "check.h"

enum { FIRST = 1000, COUNT = 8 };

static void used_with_no_clause(int *p) {
#pragma omp target data map(p[FIRST : COUNT])
  {
    CHECK(!omp_target_is_present(p, 0) && !omp_get_mapped_ptr(p, 0));
    // The second pass takes the runtime's short way.
    for (int pass = 0; pass < 2; pass++) {
#pragma omp target
      p[FIRST] += 1;
    }
    int *alias = p + 10;
#pragma omp target
    alias[FIRST - 10] += 1;
#pragma omp target map(p[ : 0])
    p[FIRST] += 1;
    CHECK(p[FIRST] == 0);
  }
  CHECK(p[FIRST] == 4);
}

static void turned_into_a_device_pointer(int *p) {
  int *original = p, unmapped, *elsewhere = &unmapped;
#pragma omp target data map(p[FIRST : COUNT])
#pragma omp target data use_device_ptr(p, elsewhere)
  {
    CHECK(p + FIRST == omp_get_mapped_ptr(original + FIRST, 0) && elsewhere == &unmapped);
#pragma omp target is_device_ptr(p)
    p[FIRST + 1] = 5;
  }
  CHECK(p[FIRST + 1] == 5);
}

static void attached_as_an_empty_section(int *p) {
  struct {
    int *p;
  } holder = {p};
#pragma omp target data map(p[FIRST : COUNT])
#pragma omp target map(to : holder, holder.p[ : 0])
  holder.p[FIRST + 2] = 6;
  CHECK(p[FIRST + 2] == 6);
}

int main(void) {
  int *whole = calloc(FIRST + COUNT, sizeof *whole), *part = calloc(COUNT, sizeof *part);
  // The second is a slice of a global index space, whose pointer lies before its allocation.
  int *pointers[] = {whole, part - FIRST};
  for (int i = 0; i < 2; i++) {
    used_with_no_clause(pointers[i]);
    turned_into_a_device_pointer(pointers[i]);
    attached_as_an_empty_section(pointers[i]);
  }
#pragma omp target data map(to : whole[0 : 4])
  {
#pragma omp target
    whole[0] = 1;
#pragma omp target update from(whole[0 : 5])
  }
  printf("%d\n", whole[0]);
}
