/* Calls through the guest's function pointers, for `declare target indirect`.
 *
 * Such a pointer is an index into the guest's function table, and so is smaller than any native address. Device code
 * makes every indirect call through this thunk, which translates the small values. */
#include "support.h"

#define TEXT_OF(number) #number
#define TEXT(macro) TEXT_OF(macro)

/* The device's address for each of the guest's function pointers. The guest fills it in. */
__attribute__((visibility("protected"))) void *offhost_indirect_functions[GUEST_FUNCTIONS];

void offhost_fail_for_pointer(void) {
  offhost_fail(
      "a region called a null pointer, or the host's pointer to a function that is not "
      "`declare target indirect`");
}

/* The calling convention leaves r10 and r11 free at a call. */
__attribute__((naked)) void __x86_indirect_thunk_r11(void) {
  __asm__("cmp $" TEXT(GUEST_FUNCTIONS) ", %r11\n"
          "jae 1f\n"
          "lea offhost_indirect_functions(%rip), %r10\n"
          "mov (%r10, %r11, 8), %r11\n"
          "test %r11, %r11\n"
          "jz offhost_fail_for_pointer\n"
          "1: jmp *%r11");
}
