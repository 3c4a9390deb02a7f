// Replaces the functions of libc through which libcuda reaches the nodes.
//
// Each makes its real system call first, and passes on a refusal. So a jail judges libcuda just as
// it would on a machine with a GPU.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fake.h"

// `populate` lists the same majors in /proc/devices.
enum { NVIDIA_MAJOR = 195, UVM_MAJOR = 511, CONTROL_MINOR = 255 };

typedef struct {
  dev_t device;  // It is 0 unless the file is a node.
  int original;
  Object *offered;
  u64 offered_offset;
} File;

static File files[MAX_FILES];

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void give_up(const char *format, ...) {
  char reason[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "fake GPU: %s\n", reason);
  abort();
}

static dev_t device_at(const char *path) {
  u32 minor;
  if (strcmp(path, "/dev/nvidiactl") == 0) return makedev(NVIDIA_MAJOR, CONTROL_MINOR);
  if (strcmp(path, "/dev/nvidia-uvm") == 0) return makedev(UVM_MAJOR, 0);
  if (strcmp(path, "/dev/nvidia-uvm-tools") == 0) return makedev(UVM_MAJOR, 1);
  if (sscanf(path, "/dev/nvidia%u", &minor) == 1) return makedev(NVIDIA_MAJOR, minor);
  return 0;
}

static File *node(int file) {
  return (u32)file < COUNT(files) && files[file].device ? &files[file] : NULL;
}

bool node_is_open(u32 minor) {
  for (size_t i = 0; i < COUNT(files); i++) {
    if (files[i].device == makedev(NVIDIA_MAJOR, minor)) return true;
  }
  return false;
}

int original_node(int file) { return node(file) ? node(file)->original : -1; }

void offer_mapping(int file, Object *memory, u64 offset) {
  node(file)->offered = memory;
  node(file)->offered_offset = offset;
}

static void remember(int file, File state) {
  if (file >= MAX_FILES) give_up("too many files are open");
  pthread_mutex_lock(&lock);
  if (gpu_count == 0) find_gpus();
  files[file] = state;
  pthread_mutex_unlock(&lock);
}

int open(const char *path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  int file = syscall(SYS_openat, AT_FDCWD, path, flags, va_arg(arguments, mode_t));
  va_end(arguments);
  // A jail names the nodes in its rules by O_PATH, which gives no access to them.
  if (file >= 0 && !(flags & O_PATH) && device_at(path)) {
    remember(file, (File){.device = device_at(path), .original = file});
  }
  return file;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

int dup(int file) {
  int duplicate = syscall(SYS_dup, file);
  if (duplicate >= 0 && node(file)) remember(duplicate, *node(file));
  return duplicate;
}

int close(int file) {
  if (node(file)) {
    pthread_mutex_lock(&lock);
    stop_listening(file);
    files[file] = (File){0};
    pthread_mutex_unlock(&lock);
  }
  return syscall(SYS_close, file);
}

// libcuda was built against an old libc, in which `stat` had this name.
int __xstat(int version, const char *path, struct stat *status) {
  (void)version;
  if (syscall(SYS_stat, path, status) < 0) return -1;
  if (device_at(path)) {
    status->st_mode = S_IFCHR | (status->st_mode & ~S_IFMT);
    status->st_rdev = device_at(path);
    status->st_uid = status->st_gid = 0;
  }
  return 0;
}

int __xstat64(int version, const char *path, struct stat *status) __attribute__((alias("__xstat")));

int ioctl(int file, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void *parameters = va_arg(arguments, void *);
  va_end(arguments);
  int result = syscall(SYS_ioctl, file, request, parameters);
  // ENOTTY means that the request got as far as the file, which is where a driver would answer.
  if (!node(file) || result >= 0 || errno != ENOTTY) return result;

  pthread_mutex_lock(&lock);
  if (major(node(file)->device) == UVM_MAJOR) {
    uvm_request(request, parameters);
  } else {
    escape(_IOC_NR(request), parameters);
  }
  pthread_mutex_unlock(&lock);
  return 0;
}

void *mmap(void *hint, size_t length, int protection, int flags, int file, off_t offset) {
  void *place = (void *)syscall(SYS_mmap, hint, length, protection, flags, file, offset);
  if (place == MAP_FAILED || flags & MAP_ANONYMOUS || !node(file)) return place;

  pthread_mutex_lock(&lock);
  if (major(node(file)->device) == UVM_MAJOR) {
    uvm_mapped(place, length);
  } else {
    place = map_for_cpu(node(file)->offered, node(file)->offered_offset, length, place);
  }
  pthread_mutex_unlock(&lock);
  return place;
}

void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));
