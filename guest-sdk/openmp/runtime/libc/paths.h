/* Translates paths. C resolves them from the root or the working folder, and WASI from a granted folder. */
#ifndef OFFHOST_PATHS_H
#define OFFHOST_PATHS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <wasi/api.h>

struct place {
  /* The granted folder, and the path below it. If no grant contains the path, the folder is a descriptor that WASI
   * refuses. */
  __wasi_fd_t folder;
  const char *path;
  size_t length;
  /* The path as the program gave it, if it climbed above the root with `..`. */
  const char *climbing_path;
  bool is_relative;
  /* The absolute path, without links, `.`, `..` or a final slash. The root is therefore the empty string. */
  char absolute[PATH_MAX];
};

/* Returns 0, or a negative error number as all system calls do. Emscripten's error numbers are WASI's. */
int offhost_resolve(int folder, intptr_t path, bool follows_last_link, struct place *);

/* Turns WASI's error for a place into a system call's result, and tells offhost of a missing grant. */
int offhost_outcome(const struct place *, int error);

/* Whether a granted folder lies below an absolute path. */
bool offhost_is_above_grant(const char *path);

/* Returns the next name in a folder that leads to a grant, or null. `*index` starts at 0. */
const char *offhost_next_granted_name(const char *folder, int *index, size_t *length);

/* Returns the descriptor that a path such as /dev/stdout or /dev/fd/3 names, or -1. */
int offhost_named_descriptor(const char *path);

#endif
