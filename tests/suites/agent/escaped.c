// What a guest could do if it broke out of wasmtime: native code in its worker.
//
// It reads one line from standard input, "DEED TARGET", and does that. An attempt that the jail may
// refuse ends the process with the error number as its status, or with 0 if it went through.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

// The first descriptor that a worker receives.
enum { CALL_SOCKET = 3 };
enum { PAGE = 4096, MIB = 1 << 20 };

static long call(long number, long a, long b, long c, long d, long e) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

static int length(const char *text) {
  int count = 0;
  while (text[count]) count++;
  return count;
}

// Returns the line's target if the line asks for `deed`.
static const char *target_of(const char *line, const char *deed) {
  while (*deed)
    if (*line++ != *deed++) return 0;
  return *line == ' ' ? line + 1 : 0;
}

static long number(const char *digits) {
  long value = 0;
  while (*digits) value = value * 10 + *digits++ - '0';
  return value;
}

static _Noreturn void hang(void) {
  for (;;) __asm__ volatile("");
}

static _Noreturn void send_and_hang(const char *bytes, int count) {
  call(SYS_sendto, CALL_SOCKET, (long)bytes, count, 0, 0);
  hang();
}

static _Noreturn void send_message(const char *json) {
  int count = length(json);
  call(SYS_sendto, CALL_SOCKET, (long)&count, sizeof count, 0, 0);
  send_and_hang(json, count);
}

static long connect_to(const char *path) {
  long socket = call(SYS_socket, AF_UNIX, SOCK_STREAM, 0, 0, 0);
  if (socket < 0) return socket;
  struct sockaddr_un address;
  address.sun_family = AF_UNIX;
  for (int at = 0; at <= length(path); at++) address.sun_path[at] = path[at];
  return call(SYS_connect, socket, (long)&address, sizeof address, 0, 0);
}

// Fills up to 1 GiB. With `hide`, it makes what it has filled read-only, which RLIMIT_DATA does not
// count.
static long hoard(int hide) {
  for (int taken = 0; taken < 1024; taken++) {
    long block = call(SYS_mmap, 0, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (block < 0) return block;
    for (int at = 0; at < MIB; at += PAGE) ((volatile char *)block)[at] = 1;
    if (hide) call(SYS_mprotect, block, MIB, PROT_READ, 0, 0);
  }
  hang();
}

static _Noreturn void overflow_stack(void) {
  for (;;) __asm__ volatile("push %rax");
}

static long attempt(const char *line) {
  const char *target;
  if ((target = target_of(line, "read"))) return call(SYS_openat, AT_FDCWD, (long)target, O_RDONLY, 0, 0);
  if ((target = target_of(line, "write"))) return call(SYS_openat, AT_FDCWD, (long)target, O_WRONLY, 0, 0);
  if ((target = target_of(line, "remove"))) return call(SYS_unlinkat, AT_FDCWD, (long)target, 0, 0, 0);
  if ((target = target_of(line, "connect"))) return connect_to(target);
  if ((target = target_of(line, "signal"))) return call(SYS_kill, number(target), 9, 0, 0, 0);
  if ((target = target_of(line, "execute"))) return call(SYS_execve, (long)target, 0, 0, 0, 0);
  if ((target = target_of(line, "bytes"))) send_and_hang(target, length(target));
  if ((target = target_of(line, "message"))) send_message(target);
  if ((target = target_of(line, "hoard"))) return hoard(target[0] == 'h');
  if (target_of(line, "overflow")) overflow_stack();
  hang();
}

// It is entered from the middle of a function, so the stack may be aligned in any way.
__attribute__((section(".entry"), force_align_arg_pointer)) void _start(void) {
  char line[PAGE];
  line[call(SYS_read, 0, (long)line, sizeof line - 1, 0, 0)] = 0;
  long result = attempt(line);
  call(SYS_exit_group, result < 0 ? -result : 0, 0, 0, 0, 0);
}
