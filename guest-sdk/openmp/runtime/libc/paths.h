/* WASI opens a path below a granted folder, and C below the root or the working folder. */
#ifndef OFFHOST_PATHS_H
#define OFFHOST_PATHS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <wasi/api.h>

struct place {
  /* The granted folder and the path below it. WASI refuses the folder of a path that no grant holds. */
  __wasi_fd_t folder;
  const char *path;
  size_t length;
  /* The path as the program gave it, if that has led above the root. */
  const char *climbing_path;
  bool is_relative;
  /* Without links, `.`, `..` or a final slash, so the root is empty. */
  char absolute[PATH_MAX];
};

/* Gives 0, or a negative error number as all system calls do. Emscripten's numbers are WASI's. */
int offhost_resolve(int folder, intptr_t path, bool follows_last_link, struct place *);

/* Turns WASI's error for a place into a system call's result, and tells offhost of a missing grant. */
int offhost_outcome(const struct place *, int error);

/* Whether a granted folder lies below an absolute path. */
bool offhost_is_way_to_grant(const char *path);

/* The next of the names in a folder that lead to grants, or null. `*index` starts at 0. */
const char *offhost_next_granted_name(const char *folder, int *index, size_t *length);

/* The descriptor that a path such as /dev/stdout or /dev/fd/3 names, or -1. */
int offhost_named_descriptor(const char *path);

#endif
