#include <cstdio>
#include <cstdlib>

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  exit(1);
}

__global__ void square(int count, float *numbers) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) numbers[i] *= numbers[i];
}

int main() {
  float numbers[] = {1, 2, 3, 4}, *on_device;
  check(cudaMalloc(&on_device, sizeof numbers));
  check(cudaMemcpy(on_device, numbers, sizeof numbers, cudaMemcpyHostToDevice));
  square<<<1, 32>>>(4, on_device);
  check(cudaGetLastError());
  check(cudaMemcpy(numbers, on_device, sizeof numbers, cudaMemcpyDeviceToHost));
  check(cudaFree(on_device));
  printf("%g %g %g %g\n", numbers[0], numbers[1], numbers[2], numbers[3]);
}
