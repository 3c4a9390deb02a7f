#define _GNU_SOURCE
#include "paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../guest/deferred.h"
#include "descriptors.h"
#include "lock.h"

enum { FIRST_GRANT = 3, NO_GRANT = INT_MAX, MOST_LINKS = 40 };

/* This guards the working folder. The grants do not change once they are listed. */
static pthread_mutex_t lock = UNLOCKED;
static char working_folder[PATH_MAX];
static char **grants;
static int grant_count = -1;

static bool is_part(const char *part, size_t length, const char *word) {
  return length == strlen(word) && memcmp(part, word, length) == 0;
}

static void go_up(char *path) {
  char *slash = strrchr(path, '/');
  if (slash) *slash = 0;
}

/* Applies one path component to an absolute path. */
static int step(char *path, const char *part, size_t length) {
  if (is_part(part, length, "..")) {
    go_up(path);
  } else if (!is_part(part, length, ".")) {
    if (strlen(path) + 1 + length >= PATH_MAX) return -ENAMETOOLONG;
    strncat(strcat(path, "/"), part, length);
  }
  return 0;
}

#define EACH_PART(path, length) \
  for (size_t length; path += strspn(path, "/"), (length = strcspn(path, "/")); path += length)

static void list_grants(void) {
  __wasi_prestat_t grant;
  for (grant_count = 0; __wasi_fd_prestat_get(FIRST_GRANT + grant_count, &grant) == 0; grant_count++) {
    char given[PATH_MAX] = "", name[PATH_MAX] = "";
    size_t bytes = grant.u.dir.pr_name_len;
    if (bytes >= PATH_MAX - 1 || __wasi_fd_prestat_dir_name(FIRST_GRANT + grant_count, (uint8_t *)given, bytes)) return;
    const char *part = given;
    EACH_PART (part, length) step(name, part, length);
    if (!(grants = realloc(grants, (grant_count + 1) * sizeof *grants)) || !(grants[grant_count] = strdup(name)))
      abort();
  }
}

/* Returns the rest of `path` after `folder`, which is empty or starts with a slash. Returns null if it is not below
 * `folder`. */
static const char *below(const char *folder, const char *path) {
  size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]) ? path + length : NULL;
}

/* Chooses the innermost grant that contains the place, and returns the length of the grant's path. */
static size_t find_grant(struct place *place) {
  const char *rest = place->absolute;
  place->folder = NO_GRANT;
  for (int i = 0; i < grant_count; i++) {
    const char *inside = below(grants[i], place->absolute);
    if (inside && (place->folder == NO_GRANT || inside > rest)) place->folder = FIRST_GRANT + i, rest = inside;
  }
  place->path = *rest ? rest + 1 : ".", place->length = strlen(place->path);
  return rest - place->absolute;
}

/* Reads the target if the place is a symbolic link, and returns whether it is one. */
static bool read_link(const struct place *place, char target[static PATH_MAX]) {
  // These links are not followed, because on the host they lead to the descriptors of offhost itself.
  if (place->folder == NO_GRANT || below("/dev/fd", place->absolute) || offhost_named_descriptor(place->absolute) >= 0)
    return false;
  size_t length;
  if (__wasi_path_readlink(place->folder, place->path, place->length, (uint8_t *)target, PATH_MAX - 1, &length))
    return false;
  target[length] = 0;
  return true;
}

struct walk {
  struct place *place;
  int links;
  bool has_climbed;
};

/* Resolves a path, one component at a time. `floor` is negative for the program's own path. For a link's target it is
 * the length of the path of the link's grant. Above that, the target would name a different file than it does on the
 * host. */
static int follow(struct walk *walk, const char *path, bool follows_last_link, ssize_t floor) {
  char *absolute = walk->place->absolute, target[PATH_MAX];
  if (*path == '/') *absolute = 0;
  EACH_PART (path, length) {
    bool is_up = is_part(path, length, ".."), is_name = !is_up && !is_part(path, length, ".");
    if (is_up && (ssize_t)strlen(absolute) <= floor) return -EPERM;
    walk->has_climbed |= is_up && !*absolute;
    int error = step(absolute, path, length);
    if (error) return error;
    size_t grant_length = find_grant(walk->place);
    if (!is_name || !(follows_last_link || path[length]) || !read_link(walk->place, target)) continue;
    if (++walk->links > MOST_LINKS) return -ELOOP;
    go_up(absolute);
    if ((error = follow(walk, target, true, grant_length))) return error;
  }
  return 0;
}

/* Puts a place at the folder from which a relative path is resolved. */
static int start_at(int folder, struct place *place) {
  HOLD(lock);
  if (grant_count < 0) list_grants();
  FIND_FILE(file, folder);
  if (folder != AT_FDCWD && (!file || !file->path)) return file ? -ENOTDIR : -EBADF;
  strcpy(place->absolute, file ? file->path : working_folder);
  return 0;
}

int offhost_resolve(int folder, intptr_t address, bool follows_last_link, struct place *place) {
  offhost_settle();
  const char *path = (const char *)address;
  if (!*path) return -ENOENT;
  int error = start_at(*path == '/' ? AT_FDCWD : folder, place);
  if (error) return error;
  place->is_relative = *path != '/' && !*place->absolute;
  struct walk walk = {.place = place};
  error = follow(&walk, path, follows_last_link, -1);
  find_grant(place);
  place->climbing_path = walk.has_climbed && place->is_relative ? path : NULL;
  return error;
}

int offhost_outcome(const struct place *place, int error) {
  if (place->folder != NO_GRANT && !(error == ENOENT && place->climbing_path)) return -error;
  const char *path = place->climbing_path ? place->climbing_path
                     : !*place->absolute  ? "."
                                          : place->absolute + place->is_relative;
  oh_path_not_granted(path, strlen(path));
  return -ENOENT;
}

static const char *granted_name(const char *folder, int grant, size_t *length) {
  const char *rest = below(folder, grants[grant]);
  if (!rest || !*rest) return NULL;
  *length = strcspn(rest + 1, "/");
  return rest + 1;
}

const char *offhost_next_granted_name(const char *folder, int *index, size_t *length) {
  while (*index < grant_count) {
    int grant = (*index)++;
    const char *name = granted_name(folder, grant, length);
    // If several grants lie below one name, only the first reports it.
    for (int earlier = 0; name && earlier < grant; earlier++) {
      size_t other_length;
      const char *other = granted_name(folder, earlier, &other_length);
      if (other && other_length == *length && memcmp(other, name, *length) == 0) name = NULL;
    }
    if (name) return name;
  }
  return NULL;
}

bool offhost_is_above_grant(const char *path) { return offhost_next_granted_name(path, &(int){0}, &(size_t){0}); }

int offhost_named_descriptor(const char *path) {
  static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  for (int i = 0; i < 3; i++)
    if (strcmp(path, streams[i]) == 0) return i;
  const char *number = below("/dev/fd", path);
  size_t digits = number && *number ? strspn(++number, "0123456789") : 0;
  return digits > 0 && digits < 10 && !number[digits] ? atoi(number) : -1;
}

int __syscall_getcwd(intptr_t buffer, size_t capacity) {
  HOLD(lock);
  const char *path = *working_folder ? working_folder : "/";
  if (strlen(path) >= capacity) return -ERANGE;
  return strlen(strcpy((char *)buffer, path)) + 1;
}

static int enter(int folder, const char *path) {
  struct place place;
  int error = offhost_resolve(folder, (intptr_t)path, true, &place);
  if (error) return error;
  struct stat status;
  if (*place.absolute && fstatat(folder, path, &status, 0)) return -errno;
  if (*place.absolute && !S_ISDIR(status.st_mode)) return -ENOTDIR;
  HOLD(lock);
  strcpy(working_folder, place.absolute);
  return 0;
}

int __syscall_chdir(intptr_t path) { return enter(AT_FDCWD, (const char *)path); }
int __syscall_fchdir(int descriptor) { return enter(descriptor, "."); }

/* WASI has no working folder, so it is taken from PWD. This runs once libc has its environment. */
__attribute__((constructor(101))) static void enter_first_folder(void) {
  const char *path = getenv("PWD");
  if (path && *path == '/') enter(AT_FDCWD, path);
  errno = 0;
}
