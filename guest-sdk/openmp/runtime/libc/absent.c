/* System calls that a guest does not have. A program that refers to one still links, and gets an error if it calls
 * it. */
#include <errno.h>
#include <stdint.h>
#include <sys/types.h>

#define ANSWER(result, name, ...) \
  int name(__VA_ARGS__) { return result; }
#define ABSENT(name, ...) ANSWER(-ENOSYS, __syscall_##name, __VA_ARGS__)
/* WASI has no permissions, and advice may be ignored. */
#define IGNORED(name, ...) ANSWER(0, __syscall_##name, __VA_ARGS__)

IGNORED(chmod, intptr_t, int)
IGNORED(fchmod, int, int)
IGNORED(fchmodat2, int, intptr_t, int, int)
IGNORED(fadvise64, int, off_t, off_t, int)
ABSENT(_newselect, int, intptr_t, intptr_t, intptr_t, intptr_t)
ABSENT(fallocate, int, int, off_t, off_t)
ABSENT(fchown32, int, int, int)
ABSENT(fchownat, int, intptr_t, int, int, int)
ABSENT(fstatfs64, int, size_t, intptr_t)
ABSENT(getdents64, int, intptr_t, size_t)
ABSENT(mknodat, int, intptr_t, int, int)
ABSENT(pipe, intptr_t)
ABSENT(poll, intptr_t, int, int)
ABSENT(statfs64, intptr_t, size_t, intptr_t)
ABSENT(symlinkat, intptr_t, int, intptr_t)
ABSENT(utimensat, int, intptr_t, intptr_t, int)

/* With a null command, the result 0 says that there is no shell. */
int _emscripten_system(const char *command) { return command ? -ENOSYS : 0; }
