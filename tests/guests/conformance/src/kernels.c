#include <offhost_kernel.h>

typedef struct {
  float sum;
  OH_ARRAY(float) cells;
} Row;

typedef struct {
  uint32_t visits;
  OH_ARRAY(Row) rows;
} Table;

OH_GLOBAL uint32_t settings[4] = {1, 2, 3, 4};

OH_KERNEL(add, (uint32_t *, x), (uint64_t, n), (uint32_t, amount)) { OH_GRID_LOOP(i, n) x[i] += amount; }

OH_KERNEL(reverse_settings) {
  OH_BLOCK_LOOP(i, 2) {
    uint32_t first = settings[i];
    settings[i] = settings[3 - i];
    settings[3 - i] = first;
  }
}

/* Also spoils the device's pointers and lengths, which must not reach the guest. */
OH_KERNEL(sum_rows, (Table *, table)) {
  OH_BLOCK_LOOP(r, table->rows.length) {
    Row *row = &table->rows.data[r];
    row->sum = 0;
    for (size_t c = 0; c < row->cells.length; c++) row->sum += row->cells.data[c]++;
    row->cells.data = 0;
    row->cells.length = 1000000;
  }
  OH_ONCE table->visits++;
}

/* Each thread adds its own number, plus one, to its own cell. */
OH_KERNEL(number_threads, (uint32_t *, cells)) {
  uint32_t threads = OH_BLOCK_SIZE(x) * OH_BLOCK_SIZE(y) * OH_BLOCK_SIZE(z);
  uint32_t block = (OH_BLOCK_INDEX(z) * OH_GRID_SIZE(y) + OH_BLOCK_INDEX(y)) * OH_GRID_SIZE(x) + OH_BLOCK_INDEX(x);
  OH_FOR_THREADS(t) cells[block * threads + t] += block * threads + t + 1;
}

OH_KERNEL(transpose_tiles, (uint32_t *, tiles)) {
  OH_SHARED(uint32_t, tile, [16][16]);
  uint32_t *own = tiles + 256 * OH_BLOCK_INDEX(x);
  OH_FOR_THREADS_2D(x, y) tile[y][x] = own[16 * y + x];
  OH_BARRIER();
  OH_FOR_THREADS_2D(x, y) own[16 * y + x] = tile[x][y];
}

OH_KERNEL(reverse_parts, (uint32_t *, parts), (uint32_t, n)) {
  OH_DYNAMIC_SHARED(uint32_t, copy);
  uint32_t *own = parts + (size_t)n * OH_BLOCK_INDEX(x);
  OH_BLOCK_LOOP(i, n) copy[i] = own[i];
  OH_BARRIER();
  OH_BLOCK_LOOP(i, n) own[i] = copy[n - 1 - i];
}

typedef struct {
  uint8_t bytes[3];
} Three;

/* Where this lies among a kernel's arguments differs even between NVIDIA's GPUs. */
typedef struct __attribute__((aligned(32))) {
  uint32_t words[8];
} Wide;

typedef struct {
  uint16_t halves[1001];
} Long;

OH_KERNEL(echo, (uint8_t, byte), (Wide, wide), (Three, three), (int16_t, half), (double, real), (Long, many),
          (float, single), (double *, out)) {
  OH_ONCE {
    double values[] = {(double)byte, (double)wide.words[0], (double)wide.words[7], (double)three.bytes[0],
                       (double)three.bytes[2], (double)half, real, (double)many.halves[0],
                       (double)many.halves[1000], (double)single};
    for (int i = 0; i < 10; i++) out[i] = values[i];
  }
}
