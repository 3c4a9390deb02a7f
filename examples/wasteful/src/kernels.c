#include <offhost_kernel.h>

typedef struct {
  OH_ARRAY(float) heights;
  OH_ARRAY(const float) stiffness;
  OH_ARRAY(const uint32_t) neighbours;
} Mesh;

OH_KERNEL(add, (uint32_t, n), (const float *, x), (float *, sum)) { OH_GRID_LOOP(i, n) sum[i] += x[i]; }

OH_KERNEL(settle, (Mesh *, mesh), (const float *, loads)) {
  OH_GRID_LOOP(i, mesh->heights.length) {
    mesh->heights.data[i] -= loads[i] / mesh->stiffness.data[mesh->neighbours.data[i]];
  }
}
