/* WASI opens a path below a granted folder, and C below the root or the working folder. */
#ifndef OFFHOST_PATHS_H
#define OFFHOST_PATHS_H

#include <limits.h>
#include <stdint.h>
#include <wasi/api.h>

struct place {
  __wasi_fd_t folder;
  const char *path;
  size_t length;
  char buffer[PATH_MAX];
};

/* Gives 0, or a negative error number as all system calls do. Emscripten's numbers are WASI's. */
int offhost_resolve(int folder, intptr_t path, struct place *);

#endif
