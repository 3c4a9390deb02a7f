/* Kernels whose parameters cover the kinds of C type that the Rust bindings must describe. */
#include <offhost_kernel.h>
#include <stdbool.h>

typedef float real;
typedef enum { RED, GREEN } Colour;

typedef struct node {
  int32_t value;
  OH_ARRAY(const struct node) children;
} Node;

struct Wide {
  uint8_t type;
  _Alignas(32) uint16_t cells[2][40];
};

typedef struct __attribute__((packed)) {
  uint8_t first;
  uint32_t second;
} Packed;

typedef struct {
  uint8_t tag;
  union {
    float real;
    uint64_t whole;
  } either;
  struct {
    unsigned low : 4, high : 4;
  } bits;
  const float *address;
} Mixed;

OH_KERNEL(scale, (uint32_t, n), (real, by), (real *restrict, x)) { OH_GRID_LOOP(i, n) x[i] *= by; }

OH_KERNEL(numbers, (int8_t, a), (size_t, b), (bool, c), (Colour, d), (const char *, text), (double *, out)) {
  OH_ONCE out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = text[1];
}

OH_KERNEL(structs, (struct Wide, wide), (const Packed *, packed), (Mixed, mixed), (const Node *, tree), (double *, out)) {
  OH_ONCE {
    out[0] = wide.type, out[1] = wide.cells[1][39], out[2] = packed[1].second;
    out[3] = mixed.either.real, out[4] = mixed.bits.high, out[5] = mixed.address[0];
    out[6] = tree->children.data[1].value;
  }
}

/* The bindings need each of these names for something else. */
OH_KERNEL(load, (uint8_t, grid), (uint8_t, self), (void *, in)) { OH_ONCE *(uint8_t *)in = grid + self; }

OH_KERNEL(nothing) {}

#ifndef __NVPTX__
OH_KERNEL(not_for_nvidia) {}
#endif
