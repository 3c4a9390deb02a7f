#include <offhost_kernel.h>

/* One explicit step of the heat equation, with one block for each row. The plate's edge stays cold,
 * and a cell never gets colder than the burner under it. */
OH_KERNEL(diffuse, (uint32_t, side), (const float *, burners), (const float *, now), (float *, next)) {
  size_t first = (size_t)(OH_BLOCK_INDEX(x) + 1) * side + 1;
  OH_BLOCK_LOOP(column, side - 2) {
    size_t i = first + column;
    float around = now[i - 1] + now[i + 1] + now[i - side] + now[i + side];
    float heat = now[i] + 0.2f * (around - 4 * now[i]);
    next[i] = heat > burners[i] ? heat : burners[i];
  }
}
