// The GPUs' address spaces, and the accounts of their memory. The pages come with `mmap`.

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

enum { MAX_GPUS = 8 };

static struct gpu {
  uint32_t id;
  bool is_acquired;
  long long bytes;
  atomic_llong used_bytes;
} gpus[MAX_GPUS];

// The handle of an allocation is the address of this.
struct allocation {
  struct gpu *gpu;
  long long vram_bytes;
};

static struct gpu *find_gpu(uint32_t id) {
  for (struct gpu *gpu = gpus; gpu < gpus + MAX_GPUS; gpu++) {
    if (gpu->id == id) return gpu;
  }
  return NULL;
}

// Reads the lines that `populate` wrote into /dev/kfd, and gives their number.
static unsigned read_gpus(int node) {
  char text[256] = "";
  if (pread(node, text, sizeof text - 1, 0) < 0) return 0;
  unsigned count = 0;
  int length;
  for (const char *line = text; count < MAX_GPUS; line += length, count++) {
    if (sscanf(line, "%u %lld%n", &gpus[count].id, &gpus[count].bytes, &length) != 2) break;
  }
  return count;
}

// KFD knows nothing of Landlock, so it also lists a GPU whose render node the process cannot open.
int list_apertures(int node, struct kfd_ioctl_get_process_apertures_new_args *arguments) {
  const uint64_t shared = 1ull << 48, scratch = 2ull << 48, window = 1ull << 32;
  struct kfd_process_device_apertures *list = (void *)arguments->kfd_process_device_apertures_ptr;
  unsigned count = read_gpus(node);
  for (unsigned i = 0; i < count && i < arguments->num_of_nodes; i++) {
    list[i] = (struct kfd_process_device_apertures){
        .gpu_id = gpus[i].id,
        .lds_base = shared,
        .lds_limit = shared + window - 1,
        .scratch_base = scratch,
        .scratch_limit = scratch + window - 1,
        .gpuvm_base = 1 << 16,
        .gpuvm_limit = (1ull << 47) - 1,
    };
  }
  arguments->num_of_nodes = count;
  return 0;
}

// The caller passes the GPU's open render node, which owns the address space.
int acquire_address_space(const struct kfd_ioctl_acquire_vm_args *arguments) {
  struct gpu *gpu = find_gpu(arguments->gpu_id);
  if (!gpu || !render_node_number(arguments->drm_fd)) return EINVAL;
  gpu->is_acquired = true;
  return 0;
}

// The runtime asks this of every listed GPU, even of one that it could not open, and does not start
// when KFD refuses.
int set_memory_policy(const struct kfd_ioctl_set_memory_policy_args *arguments) {
  const struct gpu *gpu = find_gpu(arguments->gpu_id);
  if (!gpu) return EINVAL;
  return gpu->is_acquired ? 0 : ESRCH;
}

int allocate_memory(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments) {
  struct gpu *gpu = find_gpu(arguments->gpu_id);
  if (!gpu) return EINVAL;
  long long vram_bytes = arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM ? arguments->size : 0;
  if (vram_bytes > gpu->bytes - gpu->used_bytes) return ENOMEM;
  struct allocation *allocation = malloc(sizeof *allocation);
  if (!allocation) return ENOMEM;
  *allocation = (struct allocation){gpu, vram_bytes};
  gpu->used_bytes += vram_bytes;
  arguments->handle = (uint64_t)allocation;
  arguments->mmap_offset = 0;
  return 0;
}

int free_memory(const struct kfd_ioctl_free_memory_of_gpu_args *arguments) {
  struct allocation *allocation = (void *)arguments->handle;
  allocation->gpu->used_bytes -= allocation->vram_bytes;
  free(allocation);
  return 0;
}

int map_memory(struct kfd_ioctl_map_memory_to_gpu_args *arguments) {
  arguments->n_success = arguments->n_devices;
  return 0;
}

int unmap_memory(struct kfd_ioctl_unmap_memory_from_gpu_args *arguments) {
  arguments->n_success = arguments->n_devices;
  return 0;
}

int count_free_memory(struct kfd_ioctl_get_available_memory_args *arguments) {
  struct gpu *gpu = find_gpu(arguments->gpu_id);
  if (!gpu) return EINVAL;
  arguments->available = gpu->bytes - gpu->used_bytes;
  return 0;
}
