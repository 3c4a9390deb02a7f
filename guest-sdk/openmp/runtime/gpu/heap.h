/* A heap inside the memory pool that offhost gives an image.
 *
 * It is lock-free, because the lanes of a wavefront cannot wait for each other. A block's size is a power of two of
 * units, and a freed block goes to the free list for its size. */
#include <stddef.h>
#include <stdint.h>

enum { HEAP_UNIT_BYTES = 16, HEAP_SIZES = 32 };

/* The header of a block, which is its first unit. A block's number is that unit's index plus 1. */
struct heap_unit {
  uint32_t size_class, next_free;
  uint64_t padding;
};

extern struct heap_pool {
  struct heap_unit *units;
  uint64_t bytes;
} __omp_rtl_device_memory_pool;

static uint64_t used_units;
/* Each list has its first block in the low half. The high half counts changes, which prevents the ABA problem. */
static uint64_t free_lists[HEAP_SIZES];

static struct heap_unit *heap_block(uint32_t number) { return __omp_rtl_device_memory_pool.units + (number - 1); }

static int replace(uint64_t *word, uint64_t *expected, uint64_t wanted) {
  return __atomic_compare_exchange_n(word, expected, wanted, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

static uint64_t with_first(uint64_t list, uint32_t block) { return ((list >> 32) + 1) << 32 | block; }

static void *take_from_heap(size_t bytes) {
  uint64_t pool_units = __omp_rtl_device_memory_pool.bytes / HEAP_UNIT_BYTES;
  if (bytes >= __omp_rtl_device_memory_pool.bytes) return NULL;
  uint32_t size_class = 1;
  while (((uint64_t)HEAP_UNIT_BYTES << size_class) < bytes + HEAP_UNIT_BYTES) size_class++;

  for (uint64_t list = __atomic_load_n(&free_lists[size_class], __ATOMIC_ACQUIRE); (uint32_t)list;) {
    struct heap_unit *block = heap_block(list);
    uint32_t next = __atomic_load_n(&block->next_free, __ATOMIC_RELAXED);
    if (replace(&free_lists[size_class], &list, with_first(list, next))) return block + 1;
  }
  uint64_t units = (uint64_t)1 << size_class;
  for (uint64_t used = __atomic_load_n(&used_units, __ATOMIC_RELAXED); used + units <= pool_units;) {
    if (!replace(&used_units, &used, used + units)) continue;
    heap_block(used + 1)->size_class = size_class;
    return heap_block(used + 1) + 1;
  }
  return NULL;
}

static void give_to_heap(void *memory) {
  if (!memory) return;
  struct heap_unit *block = (struct heap_unit *)memory - 1;
  uint32_t number = block - __omp_rtl_device_memory_pool.units + 1;
  uint64_t *free_list = &free_lists[block->size_class], list = __atomic_load_n(free_list, __ATOMIC_RELAXED);
  do __atomic_store_n(&block->next_free, (uint32_t)list, __ATOMIC_RELAXED);
  while (!replace(free_list, &list, with_first(list, number)));
}
