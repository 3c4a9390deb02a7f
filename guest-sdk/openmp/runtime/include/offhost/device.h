/* This is included before each file that is compiled for the CPU device.
 *
 * WebAssembly's `va_list` is a pointer, and its front end would read the arguments in a guest's layout. On the device
 * they have x86-64's layout. So here the pointer leads to an x86-64 `va_list`, which is also what the `vprintf` family
 * expects. `device/variadics.c` reads it. */
#pragma clang system_header

#ifdef __cplusplus
extern "C" {
#endif
void *__offhost_next_argument(void *, int, unsigned long) __attribute__((__nothrow__));
#ifdef __cplusplus
}
#endif

#define __OFFHOST_NEW_RECORD(list) (*(__builtin_va_list *)((list) = __builtin_alloca(24)))
#define __builtin_va_start(list, ...) __builtin_va_start(__OFFHOST_NEW_RECORD(list), __VA_ARGS__)
#define __builtin_c23_va_start(list, ...) __builtin_c23_va_start(__OFFHOST_NEW_RECORD(list), ##__VA_ARGS__)
#define __builtin_va_copy(copy, list) ((void)__builtin_memcpy(&__OFFHOST_NEW_RECORD(copy), (list), 24))
#define __builtin_va_arg(list, ...)                                                                                    \
  (*(__typeof__(__VA_ARGS__) *)__offhost_next_argument((list), __builtin_classify_type(*(__typeof__(__VA_ARGS__) *)0), \
                                                       sizeof(__VA_ARGS__)))
