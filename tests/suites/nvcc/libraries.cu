#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/transform_reduce.h>

#include <cub/block/block_scan.cuh>

__global__ void scan(int *numbers) {
  using Scan = cub::BlockScan<int, 128>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).InclusiveSum(numbers[threadIdx.x], numbers[threadIdx.x]);
}

int main() {
  thrust::device_vector<int> numbers(128);
  thrust::sequence(numbers.begin(), numbers.end(), 1);
  auto square = [] __host__ __device__(int number) { return number * number; };
  int squares = thrust::transform_reduce(numbers.begin(), numbers.end(), square, 0, thrust::plus<int>());
  scan<<<1, 128>>>(numbers.data().get());
  printf("%d %d\n", squares, (int)numbers.back());
}
