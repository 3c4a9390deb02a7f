/* The guest's own table of descriptors. WASI can neither copy a descriptor nor open a device. */
#ifndef OFFHOST_DESCRIPTORS_H
#define OFFHOST_DESCRIPTORS_H

#include <stdbool.h>
#include <wasi/api.h>

enum file_kind {
  FILE_OF_WASI,
  /* A folder that exists only as the way to a granted one. */
  FILE_WAY_TO_GRANT,
  FILE_NULL,
  FILE_ZERO,
  FILE_FULL,
  FILE_RANDOM,
};

/* An open file, which descriptors and mappings share. */
struct file {
  enum file_kind kind;
  /* WASI's descriptor, for that kind. */
  __wasi_fd_t handle;
  /* The access mode, and O_APPEND. */
  int flags;
  unsigned references;
  /* Absolute, as paths.h keeps them. A standard stream has none. */
  char *path;
};

/* Null unless the descriptor is open. */
struct file *offhost_file(int descriptor);

/* These give the lowest free descriptor, or a negative error number. The first copies the path. */
int offhost_add_file(enum file_kind, __wasi_fd_t handle, int flags, const char *path);
int offhost_duplicate(struct file *, int lowest);

/* Drops a reference. The last closes the file, and gives WASI's error. */
int offhost_release_file(struct file *);

/* The runtime defines `__wasi_fd_read` and its kin for libc, so the real calls go by other names. */
#define WASI_IMPORT(name) \
  __attribute__((import_module("wasi_snapshot_preview1"), import_name(#name))) __typeof__(__wasi_##name) wasi_##name
WASI_IMPORT(fd_close);
WASI_IMPORT(fd_fdstat_get);
WASI_IMPORT(fd_pread);
WASI_IMPORT(fd_pwrite);
WASI_IMPORT(fd_read);
WASI_IMPORT(fd_seek);
WASI_IMPORT(fd_sync);
WASI_IMPORT(fd_write);
WASI_IMPORT(proc_exit);

#endif
