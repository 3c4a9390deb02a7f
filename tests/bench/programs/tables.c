/* Random look-ups in large sorted tables, as in particle transport. The host makes and sorts the tables, and one
 * kernel searches them all over memory. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { TABLES = 64, POINTS = 16384, LOOK_UPS = 1 << 21 };

struct point { double energy, values[5]; };

#pragma omp declare target
static double uniform(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state >> 11) * 0x1p-53;
}
#pragma omp end declare target

static int by_energy(const void *a, const void *b) {
  double x = ((const struct point *)a)->energy, y = ((const struct point *)b)->energy;
  return (x > y) - (x < y);
}

int main(void) {
  struct point *points = malloc(TABLES * POINTS * sizeof *points);
  uint64_t seed = 1, checksum = 0;
  for (struct point *point = points; point < points + TABLES * POINTS; point++) {
    point->energy = uniform(&seed);
    for (int k = 0; k < 5; k++) point->values[k] = uniform(&seed);
  }
  for (int table = 0; table < TABLES; table++) qsort(points + table * POINTS, POINTS, sizeof *points, by_energy);

#pragma omp target teams distribute parallel for map(to : points[0 : TABLES * POINTS]) reduction(+ : checksum)
  for (uint64_t i = 0; i < LOOK_UPS; i++) {
    uint64_t state = i * 0x9e3779b97f4a7c15u;
    const struct point *low = points + (int)(uniform(&state) * TABLES) * POINTS, *high = low + POINTS - 1;
    for (double energy = uniform(&state); high - low > 1;) {
      const struct point *middle = low + (high - low) / 2;
      if (middle->energy > energy) high = middle;
      else low = middle;
    }
    int largest = 0;
    for (int k = 1; k < 5; k++)
      if (low->values[k] + high->values[k] > low->values[largest] + high->values[largest]) largest = k;
    checksum += largest;
  }
  printf("checksum %llu\n", (unsigned long long)checksum);
}
