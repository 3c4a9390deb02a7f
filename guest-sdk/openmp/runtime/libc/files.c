/* The system calls on files that Emscripten's libc leaves to JavaScript, over WASI. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "paths.h"

#define RESOLVE(name, folder, path)                        \
  struct place name;                                       \
  int name##_error = offhost_resolve(folder, path, &name); \
  if (name##_error) return name##_error
#define PATH(name) name.path, name.length

/* WASI cannot copy a descriptor, so opening a standard stream by name gives the stream itself. */
static unsigned extra_openings[3];

int close(int file) {
  if (file >= 0 && file < 3 && extra_openings[file]) return extra_openings[file]--, 0;
  int error = __wasi_fd_close(file);
  return error ? (errno = error, -1) : 0;
}

int __stdio_close(FILE *stream) { return close(fileno(stream)); }

/* It moves the descriptor, which serves `freopen` and those who close the old one next. */
int __syscall_dup3(int old, int new, int) {
  int error = __wasi_fd_renumber(old, new);
  return error ? -error : new;
}

int __syscall_openat(int folder, intptr_t path, int flags, ...) {
  static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  for (int i = 0; i < 3; i++)
    if (strcmp((const char *)path, streams[i]) == 0) return extra_openings[i]++, i;

  RESOLVE(place, folder, path);
  int access = flags & O_ACCMODE;
  __wasi_rights_t rights = (access != O_WRONLY ? __WASI_RIGHTS_FD_READ : 0) |
                           (access == O_WRONLY || access == O_RDWR ? __WASI_RIGHTS_FD_WRITE : 0);
  __wasi_oflags_t how = (flags & O_CREAT ? __WASI_OFLAGS_CREAT : 0) | (flags & O_EXCL ? __WASI_OFLAGS_EXCL : 0) |
                        (flags & O_TRUNC ? __WASI_OFLAGS_TRUNC : 0) |
                        (flags & O_DIRECTORY ? __WASI_OFLAGS_DIRECTORY : 0);
  __wasi_fd_t file;
  int error = __wasi_path_open(place.folder, flags & O_NOFOLLOW ? 0 : __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW, PATH(place),
                               how, rights, rights, flags & O_APPEND ? __WASI_FDFLAGS_APPEND : 0, &file);
  return error ? -error : (int)file;
}

int __syscall_fcntl64(int file, int command, ...) {
  __wasi_fdstat_t status;
  int error = __wasi_fd_fdstat_get(file, &status);
  if (error) return -error;
  if (command == F_GETFD || command == F_SETFD) return 0;
  if (command == F_GETFL) {
    int reads = !!(status.fs_rights_base & __WASI_RIGHTS_FD_READ),
        writes = !!(status.fs_rights_base & __WASI_RIGHTS_FD_WRITE);
    return (!writes ? O_RDONLY : reads ? O_RDWR : O_WRONLY) | (status.fs_flags & __WASI_FDFLAGS_APPEND ? O_APPEND : 0);
  }
  if (command != F_SETFL) return -EINVAL;
  va_list rest;
  va_start(rest, command);
  int flags = va_arg(rest, int);
  va_end(rest);
  return -__wasi_fd_fdstat_set_flags(file, flags & O_APPEND ? __WASI_FDFLAGS_APPEND : 0);
}

static struct timespec time_of(__wasi_timestamp_t time) {
  return (struct timespec){time / 1000000000, time % 1000000000};
}

static mode_t mode_of(__wasi_filetype_t type) {
  switch (type) {
    case __WASI_FILETYPE_DIRECTORY: return S_IFDIR | 0755;
    case __WASI_FILETYPE_REGULAR_FILE: return S_IFREG | 0644;
    case __WASI_FILETYPE_SYMBOLIC_LINK: return S_IFLNK | 0777;
    case __WASI_FILETYPE_CHARACTER_DEVICE: return S_IFCHR | 0644;
    default: return S_IFIFO | 0644;
  }
}

static int describe(int error, const __wasi_filestat_t *file, intptr_t result) {
  if (error) return -error;
  *(struct stat *)result = (struct stat){.st_dev = file->dev,
                                         .st_ino = file->ino,
                                         .st_mode = mode_of(file->filetype),
                                         .st_nlink = file->nlink,
                                         .st_size = file->size,
                                         .st_blksize = 4096,
                                         .st_blocks = (file->size + 511) / 512,
                                         .st_atim = time_of(file->atim),
                                         .st_mtim = time_of(file->mtim),
                                         .st_ctim = time_of(file->ctim)};
  return 0;
}

int __syscall_fstat64(int file, intptr_t result) {
  __wasi_filestat_t status;
  return describe(__wasi_fd_filestat_get(file, &status), &status, result);
}

int __syscall_newfstatat(int folder, intptr_t path, intptr_t result, int flags) {
  if (flags & AT_EMPTY_PATH && !*(const char *)path) return __syscall_fstat64(folder, result);
  RESOLVE(place, folder, path);
  __wasi_filestat_t status;
  __wasi_lookupflags_t follow = flags & AT_SYMLINK_NOFOLLOW ? 0 : __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW;
  return describe(__wasi_path_filestat_get(place.folder, follow, PATH(place), &status), &status, result);
}

int __syscall_stat64(intptr_t path, intptr_t result) { return __syscall_newfstatat(AT_FDCWD, path, result, 0); }
int __syscall_lstat64(intptr_t path, intptr_t result) {
  return __syscall_newfstatat(AT_FDCWD, path, result, AT_SYMLINK_NOFOLLOW);
}

/* WASI shows no permissions, so this asks only whether the file is there. */
int __syscall_faccessat(int folder, intptr_t path, int, int) {
  struct stat status;
  return __syscall_newfstatat(folder, path, (intptr_t)&status, 0);
}

int __syscall_mkdirat(int folder, intptr_t path, int) {
  RESOLVE(place, folder, path);
  return -__wasi_path_create_directory(place.folder, PATH(place));
}

int __syscall_unlinkat(int folder, intptr_t path, int flags) {
  RESOLVE(place, folder, path);
  return -(flags & AT_REMOVEDIR ? __wasi_path_remove_directory : __wasi_path_unlink_file)(place.folder, PATH(place));
}

int __syscall_rmdir(intptr_t path) { return __syscall_unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }

int __syscall_renameat(int old_folder, intptr_t old_path, int new_folder, intptr_t new_path) {
  RESOLVE(from, old_folder, old_path);
  RESOLVE(to, new_folder, new_path);
  return -__wasi_path_rename(from.folder, PATH(from), to.folder, PATH(to));
}

int __syscall_readlinkat(int folder, intptr_t path, intptr_t buffer, size_t capacity) {
  RESOLVE(place, folder, path);
  size_t length;
  int error = __wasi_path_readlink(place.folder, PATH(place), (uint8_t *)buffer, capacity, &length);
  return error ? -error : (int)length;
}

int __syscall_ftruncate64(int file, off_t length) { return -__wasi_fd_filestat_set_size(file, length); }
int __syscall_fdatasync(int file) { return -__wasi_fd_datasync(file); }

int __syscall_truncate64(intptr_t path, off_t length) {
  int file = __syscall_openat(AT_FDCWD, path, O_WRONLY);
  if (file < 0) return file;
  int error = __syscall_ftruncate64(file, length);
  close(file);
  return error;
}
