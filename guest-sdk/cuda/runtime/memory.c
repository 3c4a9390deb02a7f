/* Allocation: on the device, pitched, stream-ordered and pinned. */
#define _GNU_SOURCE
#include "memory.h"

#include <search.h>

enum { PITCH_BYTES = 512, PINNED_ALIGNMENT = 4096 };

static void *blocks;

/* Blocks that overlap count as equal. */
static int compare(const void *left, const void *right) {
  const struct block *a = left, *b = right;
  return (a->begin >= b->begin + b->length) - (b->begin >= a->begin + a->length);
}

static struct block *overlapping(uint64_t begin, uint64_t length) {
  struct block **found =
      begin + length < begin ? NULL : tfind(&(struct block){.begin = begin, length}, &blocks, compare);
  return found ? *found : NULL;
}

const struct block *offhost_cuda_block(const void *pointer) { return overlapping((uintptr_t)pointer, 1); }

cudaError_t offhost_cuda_add_block(struct block block) {
  struct block *copy = malloc(sizeof *copy);
  if (copy && (*copy = block, tsearch(copy, &blocks, compare))) return cudaSuccess;
  return free(copy), offhost_cuda_fail(cudaErrorMemoryAllocation);
}

static struct block *starting_at(const void *pointer, enum block_kind kind) {
  struct block *block = overlapping((uintptr_t)pointer, 1);
  return block && block->begin == (uintptr_t)pointer && block->kind == kind ? block : NULL;
}

static void remove_block(struct block *block) { tdelete(block, &blocks, compare), free(block); }

static const struct device *forgotten;

/* Frees a block if it is on the device that is being reset. Pinned memory stays, because programs often free it after a
 * reset. */
static void keep_unless_forgotten(void *node) {
  struct block *block = node;
  if (block->device != forgotten || !is_on_device(block)) offhost_cuda_add_block(*block);
  else if (block->kind == BLOCK_ALLOCATED) oh_memory_free(forgotten->handle, block->begin);
  free(block);
}

void offhost_cuda_forget_memory(struct device *device) {
  void *all = blocks;
  blocks = NULL, forgotten = device;
  tdestroy(all, keep_unless_forgotten);
}

/* Allocates at an address that no other device's block has. Two devices may return the same address. This then
 * allocates again, and holds the first allocation meanwhile so that the answer differs. */
static cudaError_t allocate(struct device *device, const oh_map_item_t *item, oh_device_address_t *address) {
  CALL(device, oh_memory_allocate_named(device->handle, item, address));
  oh_device_address_t taken = *address;
  if (!overlapping(taken, item->length)) return cudaSuccess;
  cudaError_t error = allocate(device, item, address);
  return oh_memory_free(device->handle, taken), error;
}

static cudaError_t allocate_on(struct device *device, void **pointer, size_t bytes) {
  oh_map_item_t item = offhost_cuda_item(NULL);
  oh_device_address_t address;
  REQUIRE(pointer, cudaErrorInvalidValue);
  *pointer = NULL, item.length = bytes;
  if (bytes == 0) return cudaSuccess;
  TRY(allocate(device, &item, &address));
  TRY(offhost_cuda_add_block((struct block){address, bytes, BLOCK_ALLOCATED, device, (const char *)item.name}));
  return *pointer = (void *)address, cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
  struct device *device;
  TRY(offhost_cuda_current(&device));
  return allocate_on(device, pointer, bytes);
}

cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream) {
  TRY(offhost_cuda_stream(&stream));
  return allocate_on(stream->device, pointer, bytes);
}

cudaError_t cudaMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height) {
  size_t bytes;
  REQUIRE(pitch, cudaErrorInvalidValue);
  *pitch = __builtin_align_up(width, PITCH_BYTES);
  REQUIRE(*pitch >= width && !__builtin_mul_overflow(*pitch, height, &bytes), cudaErrorMemoryAllocation);
  return cudaMalloc(pointer, bytes);
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *box, struct cudaExtent extent) {
  size_t rows;
  REQUIRE(box, cudaErrorInvalidValue);
  REQUIRE(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
  box->xsize = extent.width, box->ysize = extent.height;
  return cudaMallocPitch(&box->ptr, &box->pitch, extent.width, rows);
}

/* offhost itself delays the memory's reuse until all posted work has finished. */
static cudaError_t release(void *pointer, cudaError_t wait(struct device *)) {
  struct device *device;
  struct block *block = starting_at(pointer, BLOCK_ALLOCATED);
  if (!block) TRY(offhost_cuda_current(&device));
  if (!pointer) return cudaSuccess;
  REQUIRE(block, cudaErrorInvalidValue);
  device = block->device;
  TRY(offhost_cuda_open(device) ?: wait(device));
  CALL(device, oh_memory_free(device->handle, block->begin));
  return remove_block(block), cudaSuccess;
}

cudaError_t cudaFree(void *pointer) { return release(pointer, offhost_cuda_wait_for_all); }

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream) {
  TRY(offhost_cuda_stream(&stream));
  return release(pointer, offhost_cuda_flush_all);
}

/* Pinning only marks memory as fit for asynchronous copies, because offhost copies through its own pinned staging. */
static cudaError_t pin(void *pointer, size_t bytes, enum block_kind kind) {
  struct device *device;
  TRY(offhost_cuda_current(&device));
  REQUIRE(!overlapping((uintptr_t)pointer, bytes), cudaErrorHostMemoryAlreadyRegistered);
  return offhost_cuda_add_block((struct block){(uintptr_t)pointer, bytes, kind, device, ""});
}

/* Finishes the deferred copies of all devices first, because one of them may target this block. */
static void unpin(struct block *block) {
  struct device *device;
  int count;
  for (cudaGetDeviceCount(&count); count-- > 0 && !offhost_cuda_find(count, &device);) offhost_cuda_flush_all(device);
  remove_block(block);
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned) {
  REQUIRE(pointer, cudaErrorInvalidValue);
  *pointer = NULL;
  if (bytes == 0) return cudaSuccess;
  REQUIRE(posix_memalign(pointer, PINNED_ALIGNMENT, bytes) == 0, cudaErrorMemoryAllocation);
  // A registered range may have been freed without being unregistered, and its memory reused here.
  for (struct block *stale; (stale = overlapping((uintptr_t)*pointer, bytes));) unpin(stale);
  cudaError_t error = pin(*pointer, bytes, BLOCK_PINNED);
  if (error) free(*pointer), *pointer = NULL;
  return error;
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes) { return cudaHostAlloc(pointer, bytes, 0); }

cudaError_t cudaFreeHost(void *pointer) {
  struct block *block = starting_at(pointer, BLOCK_PINNED);
  REQUIRE(block || !pointer, cudaErrorInvalidValue);
  if (block) unpin(block), free(pointer);
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void *pointer, size_t bytes, unsigned) {
  REQUIRE(pointer && bytes > 0 && !is_on_device(offhost_cuda_block(pointer)), cudaErrorInvalidValue);
  return pin(pointer, bytes, BLOCK_REGISTERED);
}

cudaError_t cudaHostUnregister(void *pointer) {
  struct block *block = starting_at(pointer, BLOCK_REGISTERED);
  REQUIRE(block, cudaErrorHostMemoryNotRegistered);
  return unpin(block), cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer) {
  const struct block *block = offhost_cuda_block(pointer);
  REQUIRE(attributes, cudaErrorInvalidValue);
  *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
  if (block) attributes->type = is_on_device(block) ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
  if (block) attributes->device = block->device->ordinal;
  *(is_on_device(block) ? &attributes->devicePointer : &attributes->hostPointer) = (void *)pointer;
  return cudaSuccess;
}

/* A device has one pool, which is offhost's allocator. Its handle is the device. */
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int ordinal) {
  struct device *device;
  REQUIRE(pool, cudaErrorInvalidValue);
  TRY(offhost_cuda_find(ordinal, &device));
  return *pool = (cudaMemPool_t)device, cudaSuccess;
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *pool, int ordinal) {
  return cudaDeviceGetDefaultMemPool(pool, ordinal);
}

cudaError_t cudaMallocFromPoolAsync(void **pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  REQUIRE(pool, cudaErrorInvalidValue);
  TRY(offhost_cuda_stream(&stream) ?: offhost_cuda_open((struct device *)pool));
  return allocate_on((struct device *)pool, pointer, bytes);
}
