#include <offhost_kernel.h>

typedef struct {
  uint64_t count;
  float *heights, *speeds;
} Particles;

/* Lets every particle fall for a moment, and bounce off the floor. */
OH_KERNEL(fall, (const Particles *, particles), (float, seconds)) {
  float *heights = particles->heights, *speeds = particles->speeds;
  OH_GRID_LOOP(i, particles->count) {
    float speed = speeds[i] - 9.81f * seconds;
    float height = heights[i] + speed * seconds;
    heights[i] = height < 0 ? -height : height;
    speeds[i] = height < 0 ? -0.9f * speed : speed;
  }
}
