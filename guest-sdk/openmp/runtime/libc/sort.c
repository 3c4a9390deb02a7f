/* A stable `qsort`. glibc's is a merge sort that keeps equal elements in order, and programs come to rely on that.
 * musl's is not stable. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

typedef int compare_t(const void *, const void *, void *);

/* musl's sort is the fallback, because it needs no extra memory. */
void __qsort_r(void *, size_t, size_t, compare_t *, void *);

struct sort {
  size_t size;
  compare_t *compare;
  void *context;
  /* Room for half of the elements. */
  char *spare;
};

static void merge_sort(const struct sort *sort, char *begin, size_t count) {
  if (count < 2) return;
  size_t size = sort->size;
  char *right = begin + count / 2 * size, *end = begin + count * size;
  merge_sort(sort, begin, count / 2);
  merge_sort(sort, right, count - count / 2);

  char *left = memcpy(sort->spare, begin, right - begin), *left_end = left + (right - begin);
  for (; left < left_end && right < end; begin += size) {
    char **next = sort->compare(left, right, sort->context) <= 0 ? &left : &right;
    if (size == 8) memcpy(begin, *next, 8);
    else if (size == 4) memcpy(begin, *next, 4);
    else memcpy(begin, *next, size);
    *next += size;
  }
  memcpy(begin, left, left_end - left);
}

void qsort_r(void *elements, size_t count, size_t size, compare_t *compare, void *context) {
  struct sort sort = {size, compare, context, malloc(count / 2 * size)};
  if (sort.spare) merge_sort(&sort, elements, count);
  else __qsort_r(elements, count, size, compare, context);
  free(sort.spare);
}

static int compare_plainly(const void *a, const void *b, void *compare) {
  return ((int (*)(const void *, const void *))compare)(a, b);
}

void qsort(void *elements, size_t count, size_t size, int (*compare)(const void *, const void *)) {
  qsort_r(elements, count, size, compare_plainly, compare);
}
