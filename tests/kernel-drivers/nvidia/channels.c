// Follows the command queues, as the GPU's front end would.
//
// A channel is a ring of entries. Each entry points at a segment of words, in which a header says
// to which methods of which engine the words after it go.

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "engines.h"

enum { COPY_SUBCHANNEL = 4, FIRST_ENGINE_METHOD = 0x100 };
enum { LONGEST_NAP_MICROSECONDS = 2000 };

enum Operation { INCREASING = 1, NON_INCREASING = 3, IMMEDIATE = 4, INCREASING_ONCE = 5 };

typedef struct {
  Handle unused[2];
  u64 ring;
  u32 ring_length, flags;
  Handle context, address_space, cursor_memory[8];
  u64 cursor_offset[8];
} ChannelParameters;

typedef struct {
  u32 unused[34];
  _Atomic u32 get, put;
} Cursors;

typedef struct {
  u64 address : 40, : 2, words : 21;
} Entry;

typedef struct {
  u32 method_index : 13, subchannel : 3, count : 13, operation : 3;
} Header;

typedef struct Channel {
  struct Channel *next;
  Handle handle;
  u64 ring;
  u32 ring_length, next_entry;
  Cursors *cursors;
  // These two hold what is left of the current segment, and of the current run of methods.
  Entry segment;
  Header header;
  Engine host, compute, copy;
} Channel;

static Channel *channels;

static bool call(Channel *channel, Header header, u32 value) {
  u32 method = header.method_index * 4 % METHOD_LIMIT;
  Engine *engine = method < FIRST_ENGINE_METHOD           ? &channel->host
                   : header.subchannel == COPY_SUBCHANNEL ? &channel->copy
                                                          : &channel->compute;
  engine->registers[method / 4] = value;
  if (engine == &channel->host) return host_method(engine, method, value);
  (engine == &channel->copy ? copy_method : compute_method)(engine, method, value);
  return true;
}

// It returns false if the channel has to wait, and then takes the same word again later.
static bool take_word(Channel *channel) {
  union {
    u32 value;
    Header header;
  } word;
  read_gpu(&word, channel->segment.address, sizeof word);
  Header *header = &channel->header;
  if (header->count > 0) {
    if (!call(channel, *header, word.value)) return false;
    header->count--;
    if (header->operation != NON_INCREASING) header->method_index++;
    if (header->operation == INCREASING_ONCE) header->operation = NON_INCREASING;
  } else if (word.header.operation == IMMEDIATE) {
    if (!call(channel, word.header, word.header.count)) return false;
  } else {
    *header = word.header;
  }
  channel->segment.address += sizeof word;
  channel->segment.words--;
  return true;
}

static bool take_entry(Channel *channel) {
  channel->cursors->get = channel->next_entry;
  if (channel->next_entry == channel->cursors->put) return false;
  read_gpu(&channel->segment, channel->ring + channel->next_entry * sizeof(Entry), sizeof(Entry));
  channel->next_entry = (channel->next_entry + 1) % channel->ring_length;
  return true;
}

static bool advance_all(void) {
  bool advanced = false;
  pthread_mutex_lock(&lock);
  for (Channel *channel = channels; channel; channel = channel->next) {
    while (channel->segment.words > 0 ? take_word(channel) : take_entry(channel)) advanced = true;
  }
  pthread_mutex_unlock(&lock);
  return advanced;
}

// libcuda rings the doorbell by a plain store, which wakes nobody. So this thread has to look for
// work, and it does so less and less often while there is none.
static void *follow(void *unused) {
  for (u32 nap = 1;; usleep(nap)) nap = advance_all() ? 1 : MIN(2 * nap, LONGEST_NAP_MICROSECONDS);
  return unused;
}

static void start_following(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, follow, NULL) != 0) give_up("cannot start a thread");
}

void open_channel(Handle handle, const void *parameters) {
  const ChannelParameters *asked = parameters;
  Channel *channel = calloc(1, sizeof *channel);
  channel->handle = handle;
  channel->ring = asked->ring;
  channel->ring_length = asked->ring_length;
  channel->cursors = (Cursors *)(find_object(*asked->cursor_memory)->bytes + *asked->cursor_offset);
  channel->next = channels;
  channels = channel;

  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_following);
}

void close_channel(Handle handle) {
  Channel **link = &channels;
  while ((*link)->handle != handle) link = &(*link)->next;
  Channel *channel = *link;
  *link = channel->next;
  free(channel);
}
