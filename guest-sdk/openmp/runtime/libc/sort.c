/* A stable `qsort`. glibc's is a merge sort that keeps equal elements in order, and programs come to rely on that.
 * musl's is not stable. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* musl's sort is the fallback, because it needs no extra memory. */
void __qsort_r(void *, size_t, size_t, int (*)(const void *, const void *, void *), void *);

/* Larger elements stay in place while pointers to them are sorted, and then each moves once. */
enum { LARGEST_MERGED_BYTES = 32 };

/* One of the two functions is null. */
struct order {
  int (*compare)(const void *, const void *);
  int (*compare_with)(const void *, const void *, void *);
  void *context;
};

static int compare(const void *a, const void *b, void *given) {
  const struct order *order = given;
  return order->compare ? order->compare(a, b) : order->compare_with(a, b, order->context);
}

/* `spare` has room for all the elements. They are compared where they lie, as the standard requires. It is inlined so
 * that the usual sizes are constants. */
__attribute__((always_inline)) static void merge(struct order order, char *spare, char *begin, char *middle, char *end,
                                                 size_t size, bool is_indirect) {
  char *left = begin, *right = middle, *merged = spare;
  for (; left < middle && right < end; merged += size) {
    int sign = is_indirect ? compare(*(char **)left, *(char **)right, &order) : compare(left, right, &order);
    memcpy(merged, sign <= 0 ? left : right, size);
    left += sign <= 0 ? size : 0, right += sign <= 0 ? 0 : size;
  }
  for (; left < middle; left += size, merged += size) memcpy(merged, left, size);
  // What remains of the right half is in its place already.
  for (; spare < merged; spare += size, begin += size) memcpy(begin, spare, size);
}

#define MERGE_SORT(name, element_bytes, is_indirect)                                                 \
  static void name(const struct order *order, char *spare, char *begin, size_t count, size_t size) { \
    char *right = begin + count / 2 * size;                                                          \
    if (count > 3) name(order, spare, begin, count / 2, size);                                       \
    if (count > 2) name(order, spare, right, count - count / 2, size);                               \
    merge(*order, spare, begin, right, begin + count * size, element_bytes, is_indirect);            \
  }

MERGE_SORT(sort_4, 4, false)
MERGE_SORT(sort_8, 8, false)
MERGE_SORT(sort_16, 16, false)
MERGE_SORT(sort_any, size, false)
MERGE_SORT(sort_pointers, sizeof(char *), true)

/* `room` holds the pointers, then as many again, and then one element. */
static void sort_indirectly(const struct order *order, char **room, char *elements, size_t count, size_t size) {
  char **sources = room, *held = (char *)(room + 2 * count);
  for (size_t i = 0; i < count; i++) sources[i] = elements + i * size;
  sort_pointers(order, (char *)(room + count), (char *)sources, count, sizeof *sources);
  // Each cycle of the permutation turns by one place.
  for (size_t first = 0; first < count; first++) {
    char *start = elements + first * size, *place = start;
    if (sources[first] == start) continue;
    memcpy(held, start, size);
    for (char **source = &sources[first], *next; (next = *source) != place; place = next) {
      memcpy(place, next == start ? held : next, size);
      *source = place, source = &sources[(next - elements) / size];
    }
  }
}

static void sort(struct order order, void *elements, size_t count, size_t size) {
  if (count < 2) return;
  bool is_indirect = size > LARGEST_MERGED_BYTES;
  void *room = malloc(is_indirect ? 2 * count * sizeof(char *) + size : count * size);
  if (!room) __qsort_r(elements, count, size, compare, &order);
  else if (is_indirect) sort_indirectly(&order, room, elements, count, size);
  else (size == 4 ? sort_4 : size == 8 ? sort_8 : size == 16 ? sort_16 : sort_any)(&order, room, elements, count, size);
  free(room);
}

void qsort_r(void *elements, size_t count, size_t size, int (*with)(const void *, const void *, void *),
             void *context) {
  sort((struct order){.compare_with = with, .context = context}, elements, count, size);
}

void qsort(void *elements, size_t count, size_t size, int (*plain)(const void *, const void *)) {
  sort((struct order){.compare = plain}, elements, count, size);
}
