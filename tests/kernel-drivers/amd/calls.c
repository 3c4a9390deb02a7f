// Replaces the functions of libc through which a program reaches the driver. Each makes its system
// call first, so that a jail judges it, and changes the outcome only for one of the fake's nodes.

#define _GNU_SOURCE

#include <drm.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"

static dev_t file_system_of_nodes;

__attribute__((constructor)) static void find_nodes(void) {
  struct stat kfd;
  if (stat("/dev/kfd", &kfd) == 0) file_system_of_nodes = kfd.st_dev;
}

// The machine's /dev holds no ordinary files but the nodes.
static bool is_node(int file) {
  struct stat status;
  return fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_dev == file_system_of_nodes;
}

int ioctl(int file, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *arguments = va_arg(rest, void *);
  va_end(rest);

  int result = syscall(SYS_ioctl, file, request, arguments);
  // Linux says ENOTTY when it has let the call pass and found no driver behind the file.
  if (result != -1 || errno != ENOTTY || !is_node(file)) return result;
  switch (_IOC_TYPE(request)) {
    case AMDKFD_IOCTL_BASE: errno = answer_kfd(file, request, arguments); break;
    case DRM_IOCTL_BASE: errno = answer_drm(file, request, arguments); break;
  }
  return errno ? -1 : 0;
}

// The pages of a node's file would be common to all processes, so fresh ones take their place. They
// are shared memory, like a real driver's, which keeps them out of RLIMIT_DATA.
void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset) {
  void *mapping = (void *)syscall(SYS_mmap, address, length, protection, flags, file, offset);
  if (mapping == MAP_FAILED || flags & MAP_ANONYMOUS || !is_node(file)) return mapping;
  int fresh = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  return mmap(mapping, length, PROT_READ | PROT_WRITE, fresh, -1, 0);
}

// libdrm takes only a character device for a render node.
int fstat64(int file, struct stat64 *status) {
  if (fstatat64(file, "", status, AT_EMPTY_PATH) != 0) return -1;
  if (is_node(file)) {
    status->st_mode = S_IFCHR | (status->st_mode & ~S_IFMT);
    status->st_rdev = render_node_number(file);
  }
  return 0;
}

// A library that was built against a glibc before 2.33 calls this in its place.
int __fxstat64(int version, int file, struct stat64 *status) {
  (void)version;
  return fstat64(file, status);
}
