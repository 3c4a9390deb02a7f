/* Ways in which a program ends natively with a segmentation fault, and ways close to them. */
#include <unistd.h>

#include "check.h"

static char *volatile nothing;
static volatile size_t many = 1000;

/* Its frames are as small as native ones can be: 16 bytes. */
__attribute__((noinline)) static long recurse(long depth) {
  if (depth == 0) return 0;
  long below = recurse(depth - 1);
  many = below;
  return below + 1;
}

__attribute__((noinline)) static long recurse_with_array(long depth) {
  volatile char array[1000];
  array[depth % 1000] = 1;
  return depth == 0 ? 0 : recurse_with_array(depth - 1) + array[depth % 1000];
}

__attribute__((noinline)) static long fill_array(long bytes) {
  char array[bytes];
  memset(array, 1, bytes);
  return write(STDOUT_FILENO, array, 0) + bytes;
}

int main(int argc, char **argv) {
  const char *way = argv[1];
  long number = argc > 2 ? atol(argv[2]) : 0, result = 0;
  if (!strcmp(way, "store")) nothing[number] = 1;
  if (!strcmp(way, "load")) result = nothing[number];
  if (!strcmp(way, "copy")) memcpy(malloc(many), nothing, many), memcpy(nothing, argv[0], many);
  if (!strcmp(way, "fill")) memset(nothing, 1, many);
  if (!strcmp(way, "call")) result = ((long (*)(void))nothing)();
  if (!strcmp(way, "write")) result = write(STDOUT_FILENO, nothing, many);
  if (!strcmp(way, "download")) result = omp_target_memcpy(nothing + 8, omp_target_alloc(number, 0), number, 0, 0, 1, 0);
  if (!strcmp(way, "open")) result = getc(fopen(argv[2], "r"));
  if (!strcmp(way, "recurse")) result = recurse(number);
  if (!strcmp(way, "recurse-with-array")) result = recurse_with_array(number);
  if (!strcmp(way, "array")) result = fill_array(number);
  printf("%ld\n", result);
}
