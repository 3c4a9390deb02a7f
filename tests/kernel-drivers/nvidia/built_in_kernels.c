// libcuda does most fills, and all copies within a GPU, with kernels of its own. The fake cannot
// run them, so it knows each by a hash of its first instructions and does the same work in C.
//
// The hashes are those of libcuda 595.45.04. A kernel that is missing here moves no bytes, and is
// reported on stderr like a program's own.

#include "engines.h"

enum {
  FILL_BYTES = 0x458504d7,
  FILL_WORDS = 0xc3d7f574,
  COPY_BYTES = 0xd0fa7a98,
  COPY_WORDS = 0xdfa376fe,
  COPY_WORDS_AND_ENDS = 0x26a2a75c,
  COPY_ALIGNED_PAGES = 0xb43d10ab,
  COPY_UNALIGNED_PAGES = 0xccef54e8,
  COPY_AROUND_PAGES = 0xc8d11099,
};

enum { WORD = 4, PAGE = 4096 };

typedef union {
  struct {
    u64 to, value, count;
  } fill;
  struct {
    u64 to, from, count;
  } copy;
  // The addresses are those of the first whole word.
  struct {
    u64 to, from, head, words, tail;
  } with_ends;
  // Another kernel copies the pages in the middle.
  struct {
    u64 to, from, head, middle, head_and_tail;
  } around;
} Arguments;

// This is the FNV-1a hash.
static u32 fingerprint(u64 program) {
  u8 code[256];
  read_gpu(code, program, sizeof code);
  u32 hash = 2166136261;
  for (size_t i = 0; i < sizeof code; i++) hash = (hash ^ code[i]) * 16777619;
  return hash;
}

static void copy(u64 to, u64 from, u64 length) { copy_gpu((Range){to, length}, from); }

bool run_built_in_kernel(u64 program, u64 arguments, u64 blocks) {
  Arguments a;
  read_gpu(&a, arguments, sizeof a);
  switch (fingerprint(program)) {
    case FILL_BYTES: fill_gpu((Range){a.fill.to, a.fill.count}, a.fill.value, 1); break;
    case FILL_WORDS: fill_gpu((Range){a.fill.to, a.fill.count * WORD}, a.fill.value, WORD); break;
    case COPY_BYTES: copy(a.copy.to, a.copy.from, a.copy.count); break;
    case COPY_WORDS: copy(a.copy.to, a.copy.from, a.copy.count * WORD); break;
    case COPY_ALIGNED_PAGES:
    case COPY_UNALIGNED_PAGES: copy(a.copy.to, a.copy.from, blocks * PAGE); break;
    case COPY_WORDS_AND_ENDS: {
      u64 head = a.with_ends.head, length = head + a.with_ends.words * WORD + a.with_ends.tail;
      copy(a.with_ends.to - head, a.with_ends.from - head, length);
      break;
    }
    case COPY_AROUND_PAGES: {
      u64 head = a.around.head, tail_start = head + a.around.middle;
      copy(a.around.to, a.around.from, head);
      copy(a.around.to + tail_start, a.around.from + tail_start, a.around.head_and_tail - head);
      break;
    }
    default: return false;
  }
  return true;
}
