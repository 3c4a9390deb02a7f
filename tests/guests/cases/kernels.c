#include <offhost_kernel.h>

typedef struct {
  int32_t x;
  int32_t *p;
} Holder;

typedef struct {
  int32_t a, b;
} Pair;

typedef struct {
  uint8_t bytes[3];
} Three;

typedef struct {
  Three three;
  int32_t integer;
  double real;
} Received;

OH_GLOBAL int32_t launches;
static const int32_t folded = 7;

OH_KERNEL(count_up, (int32_t *, p)) { OH_BLOCK_LOOP(i, 10) p[i] = (int32_t)i; }
OH_KERNEL(count_up_through, (Holder *, s)) { OH_BLOCK_LOOP(i, 10) s->p[i] = (int32_t)i; }
OH_KERNEL(twice, (int32_t *, p)) { OH_BLOCK_LOOP(i, 10) p[i] *= 2; }
OH_KERNEL(set_and_write_through, (Holder *, d)) { OH_ONCE d->x = 4, d->p[0] = 99; }
OH_KERNEL(follow, (int32_t ****const *, chain)) { OH_ONCE *****chain += 1; }
OH_KERNEL(count_launch) { OH_ONCE launches += folded - 6; }
OH_KERNEL(set_both, (Pair *, m)) { OH_ONCE m->b = m->a + 100, m->a = -1; }

OH_KERNEL(receive, (Three, three), (int32_t, integer), (double, real), (Received *, out)) {
  OH_ONCE out->three = three, out->integer = integer, out->real = real;
}

OH_KERNEL(sum_middle, (const int32_t *, u), (int32_t *, sum)) {
  OH_ONCE {
    *sum = 0;
    for (int i = 10; i < 30; i++) *sum += u[i];
  }
}
