/* A correct answer to the grader's task. It gets a block of 256 threads for each row. */
extern "C" __global__ void row_sums(const unsigned *cells, unsigned *sums, unsigned columns) {
  __shared__ unsigned total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();

  unsigned sum = 0;
  for (unsigned i = threadIdx.x; i < columns; i += blockDim.x) sum += cells[blockIdx.x * columns + i];
  atomicAdd(&total, sum);
  __syncthreads();

  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}
