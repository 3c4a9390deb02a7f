// A fake of amdgpu and KFD, AMD's kernel drivers, for AMD's real runtime to run on. It follows
// queues and moves the bytes of copies between host and GPU, but executes no GPU code.
//
// A function that answers an ioctl gives 0 or an error number.

#pragma once

#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Only the replacements for libc's functions are visible to the program.
#pragma GCC visibility push(hidden)

// drm.c

// Gives 0 if `node` is not a render node.
dev_t render_node_number(int node);
int answer_drm(int node, unsigned request, void *arguments);

// kfd.c

int answer_kfd(int node, unsigned request, void *arguments);

// memory.c

int list_apertures(int node, struct kfd_ioctl_get_process_apertures_new_args *arguments);
int acquire_address_space(const struct kfd_ioctl_acquire_vm_args *arguments);
int set_memory_policy(const struct kfd_ioctl_set_memory_policy_args *arguments);
int allocate_memory(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments);
int free_memory(const struct kfd_ioctl_free_memory_of_gpu_args *arguments);
int map_memory(struct kfd_ioctl_map_memory_to_gpu_args *arguments);
int unmap_memory(struct kfd_ioctl_unmap_memory_from_gpu_args *arguments);
int count_free_memory(struct kfd_ioctl_get_available_memory_args *arguments);

// events.c

enum { NANOSECONDS_PER_SECOND = 1000000000 };

// The clock of the GPUs and of the system alike.
uint64_t nanoseconds(void);
int create_event(struct kfd_ioctl_create_event_args *arguments);
int destroy_event(uint32_t id);
int set_event(uint32_t id, bool is_set);
int wait_for_events(struct kfd_ioctl_wait_events_args *arguments);

// queues.c

struct queue {
  // Carries out the next packet. It gives false if there is none, or if that one has to wait.
  bool (*step)(const struct queue *queue);
  char *ring;
  uint32_t ring_bytes;
  _Atomic uint64_t *read_index, *write_index;
};

int create_queue(struct kfd_ioctl_create_queue_args *arguments);
int destroy_queue(uint32_t id);
_Noreturn void refuse_packet(const char *format, unsigned type);

// aql.c and sdma.c

bool step_aql(const struct queue *queue);
bool step_sdma(const struct queue *queue);

#pragma GCC visibility pop
