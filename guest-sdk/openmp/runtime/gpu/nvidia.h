/* `printf` and `assert` for NVIDIA GPUs. The driver provides `vprintf`, `malloc`, `free` and `__assertfail`. */

int vprintf(const char *, void *arguments);
void __assertfail(const char *condition, const char *file, unsigned line, const char *function, size_t character_bytes);
void omp_set_lock(void *);
void omp_unset_lock(void *);

/* A `va_list` points to arguments that are packed as the driver wants them. */
int printf(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  return vprintf(format, arguments);
}

void __assert_fail(const char *condition, const char *file, unsigned line, const char *function) {
  __assertfail(condition, file, line, function, 1);
  __builtin_trap();
}

/* LLVM 19's runtime declares `impl::setCriticalLock` and `impl::unsetCriticalLock`, but defines them in another
 * namespace. */
void _ZN4impl15setCriticalLockEP10omp_lock_t(void *lock) { omp_set_lock(lock); }
void _ZN4impl17unsetCriticalLockEP10omp_lock_t(void *lock) { omp_unset_lock(lock); }
