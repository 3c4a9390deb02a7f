/* Counts primes in plain CUDA. The numbers pass through two streams in chunks, so that one chunk is
 * copied while another is processed.
 *
 *   offhost nvcc -O2 main.cu -o pipeline.wasm && offhost run pipeline.wasm
 *
 * There are 6,542 primes below 65,536.
 */
#include <cstdio>
#include <cstdlib>
#include <numeric>

constexpr int STREAMS = 2, PIECES = 8, PIECE = 8192, BLOCK = 256;

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  exit(1);
}

__device__ bool is_prime(unsigned number) {
  for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
    if (number % divisor == 0) return false;
  return number > 1;
}

/* Each warp votes, and one of its threads adds the result. */
__global__ void count_primes(const unsigned *numbers, unsigned *count) {
  unsigned votes = __ballot_sync(~0u, is_prime(numbers[blockIdx.x * blockDim.x + threadIdx.x]));
  if (threadIdx.x % warpSize == 0) atomicAdd(count, __popc(votes));
}

int main() {
  unsigned *numbers, *pieces[STREAMS], *count, primes;
  cudaStream_t streams[STREAMS];
  check(cudaMallocHost(&numbers, PIECES * PIECE * sizeof *numbers));
  std::iota(numbers, numbers + PIECES * PIECE, 0);
  check(cudaMalloc(&count, sizeof *count));
  check(cudaMemset(count, 0, sizeof *count));
  for (int i = 0; i < STREAMS; i++) {
    check(cudaStreamCreate(&streams[i]));
    check(cudaMalloc(&pieces[i], PIECE * sizeof *numbers));
  }

  for (int piece = 0; piece < PIECES; piece++) {
    int i = piece % STREAMS;
    check(cudaMemcpyAsync(pieces[i], numbers + piece * PIECE, PIECE * sizeof *numbers, cudaMemcpyDefault, streams[i]));
    count_primes<<<PIECE / BLOCK, BLOCK, 0, streams[i]>>>(pieces[i], count);
  }
  check(cudaGetLastError());
  // The default stream waits for both.
  check(cudaMemcpy(&primes, count, sizeof primes, cudaMemcpyDeviceToHost));
  printf("primes %u\n", primes);

  for (int i = 0; i < STREAMS; i++) {
    check(cudaStreamDestroy(streams[i]));
    check(cudaFree(pieces[i]));
  }
  check(cudaFree(count));
  check(cudaFreeHost(numbers));
}
