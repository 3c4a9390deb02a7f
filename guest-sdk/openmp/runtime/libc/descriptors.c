#define _GNU_SOURCE
#include "descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../guest/deferred.h"
#include "lock.h"

/* This matches what `getrlimit` reports. */
enum { MOST_DESCRIPTORS = 4096 };

/* Each has an extra reference, so it is never closed. WASI could otherwise reuse its number for a file that libc would
 * then print to. */
static struct file streams[] = {
    {.handle = 0, .flags = O_RDONLY, .references = 2},
    {.handle = 1, .flags = O_WRONLY, .references = 2},
    {.handle = 2, .flags = O_WRONLY, .references = 2},
};
/* The other slots are a separate array, because zeroed data takes no room in the module. */
static struct file *first_slots[] = {&streams[0], &streams[1], &streams[2]}, *other_slots[MOST_DESCRIPTORS];
static pthread_mutex_t table_lock = UNLOCKED;

static struct file **slot(int descriptor) {
  return &(descriptor <= STDERR_FILENO ? first_slots : other_slots)[descriptor];
}

static bool is_in_table(int descriptor) { return descriptor >= 0 && descriptor < MOST_DESCRIPTORS; }

struct file *offhost_find_file(int descriptor) {
  offhost_settle();
  HOLD(table_lock);
  struct file *file = is_in_table(descriptor) ? *slot(descriptor) : NULL;
  if (file) file->references++;
  return file;
}

/* Puts a reference or null in a slot, and returns the reference that was there. */
static struct file *exchange(int descriptor, struct file *file) {
  HOLD(table_lock);
  struct file *old = *slot(descriptor);
  *slot(descriptor) = file;
  return old;
}

int offhost_duplicate(struct file *file, int lowest) {
  if (!file) return -EBADF;
  if (!is_in_table(lowest)) return -EINVAL;
  HOLD(table_lock);
  for (int descriptor = lowest; descriptor < MOST_DESCRIPTORS; descriptor++) {
    if (*slot(descriptor)) continue;
    *slot(descriptor) = file, file->references++;
    return descriptor;
  }
  return -EMFILE;
}

int offhost_add_file(enum file_kind kind, __wasi_fd_t handle, int flags, const char *path) {
  struct file *file = malloc(sizeof *file + strlen(path) + 1);
  if (!file) {
    if (kind == FILE_OF_WASI) wasi_fd_close(handle);
    return -ENOMEM;
  }
  *file = (struct file){kind, handle, flags & (O_ACCMODE | O_APPEND), 1, strcpy((char *)(file + 1), path)};
  int descriptor = offhost_duplicate(file, 0);
  offhost_release_file(file);
  return descriptor;
}

int offhost_release_file(struct file *file) {
  if (--file->references > 0) return 0;
  int error = file->kind == FILE_OF_WASI ? wasi_fd_close(file->handle) : 0;
  free(file);
  return error;
}

__wasi_errno_t __wasi_fd_close(__wasi_fd_t descriptor) {
  struct file *file = is_in_table(descriptor) ? exchange(descriptor, NULL) : NULL;
  return file ? offhost_release_file(file) : EBADF;
}

int __syscall_dup(int descriptor) {
  FIND_FILE(file, descriptor);
  return offhost_duplicate(file, 0);
}

int __syscall_dup3(int old, int new, int) {
  FIND_FILE(file, old);
  if (!file || !is_in_table(new)) return -EBADF;
  if (old == new) return -EINVAL;
  // The slot takes this block's reference, and the block then releases the one that the slot had.
  file = exchange(new, file);
  return new;
}

static int set_flags(struct file *file, int flags) {
  HOLD(table_lock);
  if (!((file->flags ^ flags) & O_APPEND)) return 0;
  // A standard stream has no position, so it always appends.
  if (file->kind == FILE_OF_WASI && file->path) {
    int error = __wasi_fd_fdstat_set_flags(file->handle, flags & O_APPEND ? __WASI_FDFLAGS_APPEND : 0);
    if (error) return -error;
  }
  file->flags ^= O_APPEND;
  return 0;
}

int __syscall_fcntl64(int descriptor, int command, ...) {
  FIND_FILE(file, descriptor);
  if (!file) return -EBADF;
  if (command == F_GETFL) return file->flags;
  // A guest starts no other program, so closing on `exec` means nothing.
  if (command == F_GETFD || command == F_SETFD) return 0;
  va_list rest;
  va_start(rest, command);
  int argument = va_arg(rest, int);
  va_end(rest);
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return offhost_duplicate(file, argument);
  return command == F_SETFL ? set_flags(file, argument) : -EINVAL;
}
