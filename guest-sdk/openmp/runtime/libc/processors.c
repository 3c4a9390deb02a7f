/* The host side of a guest has one thread, so it sees one processor, as `sysconf` also reports. These functions are
 * weak, because a program may define its own fallbacks for them. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>

enum { ONLY_PROCESSOR = 0 };

__attribute__((weak)) int sched_getcpu(void) { return ONLY_PROCESSOR; }

__attribute__((weak)) int sched_getaffinity(pid_t, size_t bytes, cpu_set_t *set) {
  if (bytes < sizeof(long)) return errno = EINVAL, -1;
  CPU_ZERO_S(bytes, set);
  CPU_SET_S(ONLY_PROCESSOR, bytes, set);
  return 0;
}

__attribute__((weak)) int sched_setaffinity(pid_t, size_t bytes, const cpu_set_t *set) {
  return CPU_ISSET_S(ONLY_PROCESSOR, bytes, set) ? 0 : (errno = EINVAL, -1);
}
