#define _GNU_SOURCE
#include "paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FIRST_GRANT = 3 };

/* Paths are kept absolute and without `.`, `..` or a final slash, so the root is empty. */
static char working_folder[PATH_MAX];
static char **grants;
static int grant_count = -1;

static int normalise(char *result, const char *from, const char *path) {
  size_t length = strlen(strcpy(result, *path == '/' ? "" : from));
  for (size_t part; *(path += strspn(path, "/")); path += part) {
    part = strcspn(path, "/");
    if (part == 2 && path[0] == '.' && path[1] == '.') {
      while (length > 0 && result[--length] != '/') {
      }
    } else if (part != 1 || path[0] != '.') {
      if (length + 1 + part >= PATH_MAX) return -ENAMETOOLONG;
      result[length] = '/';
      memcpy(result + length + 1, path, part);
      length += 1 + part;
    }
  }
  result[length] = 0;
  return 0;
}

static void list_grants(void) {
  char given[PATH_MAX], name[PATH_MAX];
  __wasi_prestat_t grant;
  for (grant_count = 0; __wasi_fd_prestat_get(FIRST_GRANT + grant_count, &grant) == 0; grant_count++) {
    size_t length = grant.u.dir.pr_name_len;
    if (length >= PATH_MAX || __wasi_fd_prestat_dir_name(FIRST_GRANT + grant_count, (uint8_t *)given, length)) return;
    given[length] = 0;
    if (normalise(name, "", given)) return;
    if (!(grants = realloc(grants, (grant_count + 1) * sizeof *grants)) || !(grants[grant_count] = strdup(name)))
      abort();
  }
}

int offhost_resolve(int folder, intptr_t address, struct place *place) {
  const char *path = (const char *)address;
  if (!*path) return -ENOENT;
  if (folder == AT_FDCWD || *path == '/') {
    int error = normalise(place->buffer, working_folder, path);
    if (error) return error;
    if (grant_count < 0) list_grants();
    path = NULL;
    for (int i = 0; i < grant_count; i++) {
      const char *rest = place->buffer + strlen(grants[i]);
      bool is_inside = strncmp(place->buffer, grants[i], rest - place->buffer) == 0 && (*rest == '/' || !*rest);
      if (is_inside && rest > path) folder = FIRST_GRANT + i, path = rest;
    }
    if (!path) return -ENOENT;
    path = *path ? path + 1 : ".";
  }
  place->folder = folder, place->path = path, place->length = strlen(path);
  return 0;
}

int __syscall_getcwd(intptr_t buffer, size_t capacity) {
  const char *path = *working_folder ? working_folder : "/";
  if (strlen(path) >= capacity) return -ERANGE;
  return strlen(strcpy((char *)buffer, path)) + 1;
}

int __syscall_chdir(intptr_t path) {
  char folder[PATH_MAX];
  int error = normalise(folder, working_folder, (const char *)path);
  if (error) return error;
  struct stat status;
  if (*folder && stat(folder, &status)) return -errno;
  if (*folder && !S_ISDIR(status.st_mode)) return -ENOTDIR;
  strcpy(working_folder, folder);
  return 0;
}
