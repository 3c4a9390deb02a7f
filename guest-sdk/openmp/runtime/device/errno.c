/* Translates `errno`. Device code uses the guest's error numbers, which are WASI's, and glibc uses Linux's. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Indexed by WASI's error number. */
// clang-format off
static const int linux_numbers[] = {
  0, E2BIG, EACCES, EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EAGAIN, EALREADY, EBADF, EBADMSG, EBUSY, ECANCELED,
  ECHILD, ECONNABORTED, ECONNREFUSED, ECONNRESET, EDEADLK, EDESTADDRREQ, EDOM, EDQUOT, EEXIST, EFAULT, EFBIG,
  EHOSTUNREACH, EIDRM, EILSEQ, EINPROGRESS, EINTR, EINVAL, EIO, EISCONN, EISDIR, ELOOP, EMFILE, EMLINK, EMSGSIZE,
  EMULTIHOP, ENAMETOOLONG, ENETDOWN, ENETRESET, ENETUNREACH, ENFILE, ENOBUFS, ENODEV, ENOENT, ENOEXEC, ENOLCK,
  ENOLINK, ENOMEM, ENOMSG, ENOPROTOOPT, ENOSPC, ENOSYS, ENOTCONN, ENOTDIR, ENOTEMPTY, ENOTRECOVERABLE, ENOTSOCK,
  ENOTSUP, ENOTTY, ENXIO, EOVERFLOW, EOWNERDEAD, EPERM, EPIPE, EPROTO, EPROTONOSUPPORT, EPROTOTYPE, ERANGE, EROFS,
  ESPIPE, ESRCH, ESTALE, ETIMEDOUT, ETXTBSY, EXDEV
};
// clang-format on
enum { COUNT = sizeof linux_numbers / sizeof *linux_numbers, WASI_EIO = 29 };

int *__real___errno_location(void);
char *__real_strerror(int);

static int wasi_number(int linux_number) {
  for (int number = 0; number < COUNT; number++)
    if (linux_numbers[number] == linux_number) return number;
  return WASI_EIO;
}

/* Takes over any error that glibc has set since the previous call. */
int *__wrap___errno_location(void) {
  static _Thread_local int own;
  int *glibcs = __real___errno_location();
  if (*glibcs) own = wasi_number(*glibcs), *glibcs = 0;
  return &own;
}

char *__wrap_strerror(int number) {
  return __real_strerror(number >= 0 && number < COUNT ? linux_numbers[number] : number);
}

void __wrap_perror(const char *prefix) {
  const char *message = __wrap_strerror(*__wrap___errno_location());
  prefix && *prefix ? fprintf(stderr, "%s: %s\n", prefix, message) : fprintf(stderr, "%s\n", message);
}

/* This is the POSIX form, not the GNU one. */
int __wrap_strerror_r(int number, char *text, size_t size) {
  return (size_t)snprintf(text, size, "%s", __wrap_strerror(number)) < size ? 0 : wasi_number(ERANGE);
}

int __real_posix_memalign(void **, size_t, size_t);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
  return wasi_number(__real_posix_memalign(memory, alignment, bytes));
}
