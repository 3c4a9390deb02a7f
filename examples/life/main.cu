/* Conway's game of life in plain CUDA, with pitched memory and tiles in shared memory.
 *
 *   offhost nvcc -O2 main.cu -o life.wasm && offhost run life.wasm -- 100
 *
 * It starts from the R-pentomino, which has 121 cells after 100 generations.
 */
#include <cstdio>
#include <cstdlib>
#include <utility>

constexpr int SIDE = 128, TILE = 16;

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  exit(1);
}

/* The world wraps around at its edges. */
__global__ void advance(const char *world, char *next, size_t pitch) {
  __shared__ char tile[TILE + 2][TILE + 2];
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  for (int y = threadIdx.y; y < TILE + 2; y += TILE)
    for (int x = threadIdx.x; x < TILE + 2; x += TILE)
      tile[y][x] = world[(top + y - 1 + SIDE) % SIDE * pitch + (left + x - 1 + SIDE) % SIDE];
  __syncthreads();

  int x = threadIdx.x, y = threadIdx.y, living = 0;
  for (int cell = 0; cell < 9; cell++) living += tile[y + cell / 3][x + cell % 3];
  next[(top + y) * pitch + left + x] = living == 3 || (living == 4 && tile[y + 1][x + 1]);
}

int main(int argc, char **argv) {
  int generations = argc > 1 ? atoi(argv[1]) : 100;
  static char cells[SIDE][SIDE];
  const int middle = SIDE / 2, pentomino[][2] = {{0, 1}, {0, 2}, {1, 0}, {1, 1}, {2, 1}};
  for (auto [y, x] : pentomino) cells[middle + y][middle + x] = 1;

  char *world, *next;
  size_t pitch;
  check(cudaMallocPitch(&world, &pitch, SIDE, SIDE));
  check(cudaMallocPitch(&next, &pitch, SIDE, SIDE));
  check(cudaMemcpy2D(world, pitch, cells, SIDE, SIDE, SIDE, cudaMemcpyHostToDevice));
  for (int i = 0; i < generations; i++) {
    advance<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(world, next, pitch);
    std::swap(world, next);
  }
  check(cudaGetLastError());
  check(cudaMemcpy2D(cells, SIDE, world, pitch, SIDE, SIDE, cudaMemcpyDeviceToHost));
  check(cudaFree(world));
  check(cudaFree(next));

  int population = 0;
  for (auto &row : cells)
    for (char cell : row) population += cell;
  printf("population %d\n", population);
}
