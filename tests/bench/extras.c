/* The rows that overheads.c lacks: a round trip beside two plain copies, and small regions alone. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 64 << 20, TRIPS = 9, BATCH = 100 };

static void round_trip(char *bytes, char *volatile plain) {
  if (plain) {
    memcpy(plain, bytes, BYTES);
    plain[BYTES - 1]++;
    memcpy(bytes, plain, BYTES);
    return;
  }
#pragma omp target map(tofrom : bytes[0 : BYTES])
  bytes[BYTES - 1]++;
}

static void launch(void) {
#pragma omp target
  {}
}

static long sum;

static void return_scalar(void) {
  long value = sum;
#pragma omp target map(value)
  value++;
  sum = value;
}

static void time_for_a_while(const char *row, const char *machine, void (*region)(void)) {
  double start = omp_get_wtime(), regions = 0;
  for (; omp_get_wtime() - start < 0.5; regions += BATCH)
    for (int i = 0; i < BATCH; i++) region();
  printf("%s/%s %.0f\n", row, machine, (omp_get_wtime() - start) * 1e9 / regions);
}

int main(int argc, char **argv) {
  const char *mode = argv[argc - 1];
  launch();
  if (!strcmp(mode, "launches")) {
    time_for_a_while("launch", argv[1], launch);
    time_for_a_while("scalar", argv[1], return_scalar);
    return sum % BATCH != 0;
  }

  // The plain copies have all their pages already, so theirs is the time to beat on first use too.
  char *bytes = memset(malloc(BYTES), 1, BYTES), *plain = strcmp(mode, "plain") ? NULL : memset(malloc(BYTES), 1, BYTES);
  double start = omp_get_wtime();
  round_trip(bytes, plain);
  double second = omp_get_wtime();
  for (int i = 0; i < TRIPS; i++) round_trip(bytes, plain);
  printf("round_trip/first %.0f\nround_trip/later %.0f\n", (second - start) * 1e9, (omp_get_wtime() - second) * 1e9 / TRIPS);
  return bytes[BYTES - 1] != 2 + TRIPS;
}
