/* Moves charged atoms for a few steps. It reads them from a text file and prints them again, and one long kernel of
 * arithmetic does the rest. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_ATOMS = 1 << 16, STEPS = 3 };

static struct atom { float x, y, z, charge; } atoms[MOST_ATOMS], forces[MOST_ATOMS];

int main(int argc, char **argv) {
  FILE *file = fopen(argv[argc - 1], "r");
  int count = 0;
  for (struct atom *a = atoms; count < MOST_ATOMS && fscanf(file, "%f %f %f %f", &a->x, &a->y, &a->z, &a->charge) == 4; a++)
    count++;

#pragma omp target data map(atoms[0 : count]) map(alloc : forces[0 : count])
  for (int step = 0; step < STEPS; step++) {
#pragma omp target teams distribute parallel for map(atoms[0 : count], forces[0 : count])
    for (int i = 0; i < count; i++) {
      float x = 0, y = 0, z = 0;
#pragma omp simd reduction(+ : x, y, z)
      for (int j = 0; j < count; j++) {
        float dx = atoms[i].x - atoms[j].x, dy = atoms[i].y - atoms[j].y, dz = atoms[i].z - atoms[j].z;
        float squared = dx * dx + dy * dy + dz * dz + 0.5f, strength = atoms[j].charge / (squared * sqrtf(squared));
        x += strength * dx, y += strength * dy, z += strength * dz;
      }
      forces[i] = (struct atom){x, y, z};
    }
#pragma omp target teams distribute parallel for map(atoms[0 : count], forces[0 : count])
    for (int i = 0; i < count; i++) {
      float push = 0.01f * atoms[i].charge;
      atoms[i].x += push * forces[i].x, atoms[i].y += push * forces[i].y, atoms[i].z += push * forces[i].z;
    }
  }
  for (struct atom *a = atoms; a < atoms + count; a++) printf("%8.3f %8.3f %8.3f %g\n", a->x, a->y, a->z, a->charge);
}
