// The calls on /dev/kfd.

#include <linux/ioctl.h>

#include "driver.h"

// This is the interface of Linux 6.1, whichever version the headers describe.
static int give_version(struct kfd_ioctl_get_version_args *version) {
  *version = (struct kfd_ioctl_get_version_args){.major_version = 1, .minor_version = 11};
  return 0;
}

static int read_clocks(struct kfd_ioctl_get_clock_counters_args *clocks) {
  clocks->gpu_clock_counter = nanoseconds();
  clocks->cpu_clock_counter = clocks->system_clock_counter = clocks->gpu_clock_counter;
  clocks->system_clock_freq = NANOSECONDS_PER_SECOND;
  return 0;
}

// XNACK lets a GPU fault in any page of the process. It stays off, and a negative value only asks.
static int set_xnack(struct kfd_ioctl_set_xnack_mode_args *mode) {
  if (mode->xnack_enabled > 0) return EPERM;
  mode->xnack_enabled = false;
  return 0;
}

// The arguments of several calls start with the number of the event or queue.
static uint32_t id_in(const void *arguments) { return *(const uint32_t *)arguments; }

// Arguments grow from one version to the next, so a call's number counts and its size does not.
#define CALL(name) _IOC_NR(AMDKFD_IOC_##name)

int answer_kfd(int node, unsigned request, void *arguments) {
  switch (_IOC_NR(request)) {
    case CALL(GET_VERSION): return give_version(arguments);
    case CALL(GET_CLOCK_COUNTERS): return read_clocks(arguments);
    case CALL(SET_XNACK_MODE): return set_xnack(arguments);

    case CALL(GET_PROCESS_APERTURES_NEW): return list_apertures(node, arguments);
    case CALL(ACQUIRE_VM): return acquire_address_space(arguments);
    case CALL(SET_MEMORY_POLICY): return set_memory_policy(arguments);
    case CALL(ALLOC_MEMORY_OF_GPU): return allocate_memory(arguments);
    case CALL(FREE_MEMORY_OF_GPU): return free_memory(arguments);
    case CALL(MAP_MEMORY_TO_GPU): return map_memory(arguments);
    case CALL(UNMAP_MEMORY_FROM_GPU): return unmap_memory(arguments);
    case CALL(AVAILABLE_MEMORY): return count_free_memory(arguments);

    case CALL(CREATE_EVENT): return create_event(arguments);
    case CALL(DESTROY_EVENT): return destroy_event(id_in(arguments));
    case CALL(SET_EVENT): return set_event(id_in(arguments), true);
    case CALL(RESET_EVENT): return set_event(id_in(arguments), false);
    case CALL(WAIT_EVENTS): return wait_for_events(arguments);

    case CALL(CREATE_QUEUE): return create_queue(arguments);
    case CALL(DESTROY_QUEUE): return destroy_queue(id_in(arguments));

    // The fake GPU uses the process's own addresses and runs no code, so these need no work.
    case CALL(SVM):
    case CALL(SET_SCRATCH_BACKING_VA):
    case CALL(SET_TRAP_HANDLER): return 0;

    default: return EINVAL;
  }
}
