// What clang 22 gets wrong in silence when it is left to itself.
#include "check.h"

struct Grid {
  static constexpr int rows = 6;
  int *cells = new int[8](), own[8] = {}, count = 1;

  void add_through_lambda() {
    auto add = [this] { count += 2; };
#pragma omp target
    add();
  }

  void ask_for_device_addresses() {
#pragma omp target data map(to : cells[2 : 4], own[2 : 4])
    {
      void *behind = omp_get_mapped_ptr(&cells[2], 0), *inside = omp_get_mapped_ptr(&own[2], 0);
#pragma omp target data use_device_addr(cells[2 : 4], own[2 : 4])
      CHECK(&cells[2] == behind && &own[2] == inside);
#pragma omp target data use_device_ptr(cells)
      {
        int &tmp = *cells;
        CHECK(&tmp + 2 == behind);
      }
    }
  }
};

static void update_with_strides(int row_step, long column_step) {
  int cells[Grid::rows][10] = {};
#pragma omp target data map(to : cells)
  {
#pragma omp target
    for (auto &row : cells)
      for (int &cell : row) cell = 1;
#pragma omp target update from(cells[1 : Grid::rows / 3 : row_step][0 : 3 : column_step])
  }
  for (int row = 0; row < Grid::rows; row++)
    for (int column = 0; column < 10; column++) {
      bool is_copied = (row == 1 || row == 1 + row_step) && column % column_step == 0 && column < 3 * column_step;
      CHECK(cells[row][column] == is_copied);
    }
}

static void update_by_other_spellings(int step) {
  int cells[8] = {};
#pragma omp target data map(to : cells)
  {
#pragma omp target
    for (int &cell : cells) cell = 1;
#pragma omp metadirective when(user = {condition(1)} : target update from(cells[0 : 2 : step]))
    [[omp::directive(target update from(cells [1:2:step]))]];
  }
  for (int i = 0; i < 8; i++) CHECK(cells[i] == (i % step < 2 && i < 2 * step));
}

/* These pragmas keep their macros when the file is preprocessed. */
#define ONE 1
#define PACKING ONE
#pragma pack(push, PACKING)
struct Packed {
  char tag;
  int value;
};
#pragma pack(pop)
static_assert(sizeof(Packed) == 5);

static int for_either() { return 1; }
#pragma omp declare variant(for_either) match(device = {arch(x86_64, aarch64)}, implementation = {extension(match_any)})
static int either() { return 0; }

template <class Body>
int on_device(Body body) {
  int result;
#pragma omp target map(from : result)
  result = body();
  return result;
}

static int for_cpu() { return 1; }
#pragma omp declare variant(for_cpu) match(device = {kind(cpu), arch(x86_64)})
static int variant() { return 0; }

int main(int count, char **) {
  // The device emits none of the first, and would number the others from there.
  auto on_host = [] { return 1; };
  auto first = [] { return 2; };
  auto second = [] { return 3; };
  CHECK(on_host() == 1 && on_device(second) == 3 && on_device(first) == 2);
  CHECK(variant() == 1 && on_device([] { return variant(); }) == 1);

  Grid grid;
  grid.add_through_lambda();
  CHECK(grid.count == 3);
  update_with_strides(count + 2, count + 3), update_with_strides(count, count);
  update_by_other_spellings(count + 3);
  CHECK(either() == 1);
  grid.ask_for_device_addresses();
  puts("done");
}
