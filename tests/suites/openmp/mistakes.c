#include "check.h"

int main(int argc, char **argv) {
  const char *mistake = argv[argc - 1];
  int cells[10] = {0}, *nothing = NULL, on_host;
  if (!strcmp(mistake, "absent")) {
#pragma omp target update to(present : cells[2 : 3])
  } else if (!strcmp(mistake, "overlap")) {
#pragma omp target data map(cells[0 : 5])
#pragma omp target map(cells[3 : 5])
    cells[3]++;
  } else if (!strcmp(mistake, "null")) {
#pragma omp target enter data map(to : nothing[0 : 4])
  } else if (!strcmp(mistake, "crash")) {
#pragma omp target nowait
    *(volatile int *)nothing = 1;
#pragma omp taskwait
  }
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  puts(on_host ? "host" : "device");
}
