// Wakes libcuda when it sleeps on a node until the GPU has done some work.
//
// To `poll`, an ordinary file is always ready. So an eventfd stands in for each node that expects
// interrupts, and the other nodes are left out.

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fake.h"

// These are indexed by the node's descriptor, and 0 means none.
static int stand_ins[MAX_FILES];

void listen_for_interrupts(int file) {
  if (stand_ins[file]) return;
  stand_ins[file] = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  if (stand_ins[file] < 0) give_up("cannot make an eventfd");
}

void stop_listening(int file) {
  if (stand_ins[file]) close(stand_ins[file]);
  stand_ins[file] = 0;
}

void raise_interrupt(void) {
  for (int file = 0; file < MAX_FILES; file++) {
    if (stand_ins[file]) eventfd_write(stand_ins[file], 1);
  }
}

static int file_to_wait_on(int file) {
  int node = original_node(file);
  if (node < 0) return file;
  return stand_ins[node] ? stand_ins[node] : -1;
}

int poll(struct pollfd *waits, nfds_t count, int timeout) {
  int asked[count + 1];
  for (nfds_t i = 0; i < count; i++) {
    asked[i] = waits[i].fd;
    waits[i].fd = file_to_wait_on(asked[i]);
  }
  int result = syscall(SYS_poll, waits, count, timeout);
  for (nfds_t i = 0; i < count; i++) {
    // As with the real driver, an interrupt is reported only once.
    eventfd_t raised;
    if (waits[i].fd != asked[i] && waits[i].revents) eventfd_read(waits[i].fd, &raised);
    waits[i].fd = asked[i];
  }
  return result;
}
