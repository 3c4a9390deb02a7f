/* Each group of the CUDA runtime's calls. It prints every error code and result, so that a native build's
 * output can be compared with a guest's. The arguments choose the groups. */
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#include <numeric>

static int failures;

static void expect(const char *call, cudaError_t error, cudaError_t expected) {
  printf("%s: %s\n", call, cudaGetErrorName(error));
  if (error != expected) failures++, fprintf(stderr, "%s gave %s\n", call, cudaGetErrorName(error));
}

static void expect(const char *expression, long value, long expected) {
  printf("%s: %ld\n", expression, value);
  if (value != expected) failures++, fprintf(stderr, "%s is %ld, not %ld\n", expression, value, expected);
}

#define OK(...) expect(#__VA_ARGS__, __VA_ARGS__, cudaSuccess)
#define FAILS(error, ...) expect(#__VA_ARGS__, __VA_ARGS__, error), cudaGetLastError()
#define IS(expected, ...) expect(#__VA_ARGS__, __VA_ARGS__, expected)

constexpr int N = 64;

__constant__ int factors[4] = {1, 2, 3, 4};
__device__ int total;

__global__ void append_digit(int *numbers, int digit) { numbers[threadIdx.x] = 10 * numbers[threadIdx.x] + digit; }
__global__ void add_factors() { atomicAdd(&total, factors[threadIdx.x]); }
__global__ void insist(int number) { assert(number == 1); }
__global__ void __launch_bounds__(128) narrow() {}

struct Mixed {
  char small;
  double large;
};

template <class T> __global__ void combine(T *result, char first, Mixed mixed, short last) {
  *result = first + mixed.small + mixed.large + last;
}

__global__ void reverse(int *numbers) {
  extern __shared__ int kept[];
  kept[threadIdx.x] = numbers[threadIdx.x];
  __syncthreads();
  numbers[threadIdx.x] = kept[blockDim.x - 1 - threadIdx.x];
}

__global__ void sum_tiles(int *sums) {
  auto tile = cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block());
  int sum = threadIdx.x;
  for (int distance = 8; distance > 0; distance /= 2) sum += tile.shfl_down(sum, distance);
  if (tile.thread_rank() == 0) sums[tile.meta_group_rank()] = sum;
}

/* Halves have no 2049, and this root is wrong in its last bit if it is approximated. */
__global__ void calculate(int *results, float number) {
  results[0] = __half2int_rn(__hadd(__float2half(2048), __float2half(1)));
  results[1] = __float_as_int(sqrtf(number));
}

static int *zeros() {
  int *numbers = nullptr;
  OK(cudaMalloc(&numbers, N * sizeof *numbers));
  OK(cudaMemset(numbers, 0, N * sizeof *numbers));
  return numbers;
}

static int at(const int *address) {
  int number = -1;
  cudaMemcpy(&number, address, sizeof number, cudaMemcpyDeviceToHost);
  return number;
}

static void devices() {
  int count = 0, current = -1, warp = 0;
  size_t before, after, all;
  void *memory;
  cudaDeviceProp properties;
  OK(cudaGetDeviceCount(&count));
  FAILS(cudaErrorInvalidDevice, cudaSetDevice(count));
  OK(cudaGetDevice(&current));
  OK(cudaGetDeviceProperties(&properties, current));
  IS(1024, properties.maxThreadsPerBlock);
  IS(49152, properties.sharedMemPerBlock);
  IS(true, properties.major >= 7 && properties.multiProcessorCount > 0 && *properties.name);
  OK(cudaDeviceGetAttribute(&warp, cudaDevAttrWarpSize, 0));
  IS(32, warp);
  OK(cudaMemGetInfo(&before, &all));
  OK(cudaMalloc(&memory, 32 << 20));
  OK(cudaMemGetInfo(&after, &all));
  IS(true, before <= all && before - after >= 32 << 20);
  OK(cudaFree(memory));
}

static void allocation() {
  int *numbers = zeros(), *pinned, plain;
  void *memory = &plain;
  cudaPointerAttributes attributes;
  OK(cudaMalloc(&memory, 0));
  IS(true, memory == nullptr);
  FAILS(cudaErrorMemoryAllocation, cudaMalloc(&memory, 1ul << 50));
  OK(cudaMallocHost(&pinned, N * sizeof *pinned));
  const struct {
    int *pointer;
    cudaMemoryType type;
  } kinds[] = {{numbers + 1, cudaMemoryTypeDevice}, {pinned, cudaMemoryTypeHost}, {&plain, cudaMemoryTypeUnregistered}};
  for (auto [pointer, type] : kinds) {
    OK(cudaPointerGetAttributes(&attributes, pointer));
    IS(type, attributes.type);
  }
  FAILS(cudaErrorInvalidValue, cudaFree(numbers + 1));
  OK(cudaFree(numbers));
  FAILS(cudaErrorInvalidValue, cudaFree(numbers));
  OK(cudaFree(nullptr));

  OK(cudaMallocAsync(&numbers, N * sizeof *numbers, 0));
  OK(cudaMemsetAsync(numbers, 1, N * sizeof *numbers));
  OK(cudaMemcpyAsync(pinned, numbers, N * sizeof *numbers, cudaMemcpyDefault));
  OK(cudaFreeAsync(numbers, 0));
  OK(cudaStreamSynchronize(0));
  IS(0x01010101, pinned[N - 1]);
  OK(cudaFreeHost(pinned));
}

static void copies() {
  int counted[N], back[N] = {}, *first = zeros(), *second = zeros();
  std::iota(counted, counted + N, 0);
  OK(cudaMemcpy(first, counted, sizeof counted, cudaMemcpyDefault));
  OK(cudaMemcpy(second + 1, first + 8, 16, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy(back, second, sizeof back, cudaMemcpyDefault));
  IS(8 + 9 + 10 + 11, std::accumulate(back, back + N, 0));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(first + 1, counted, sizeof counted, cudaMemcpyHostToDevice));
  FAILS(cudaErrorInvalidPitchValue, cudaMemcpy2D(first, 4, counted, 16, 16, 2, cudaMemcpyHostToDevice));

  // A cube of side 4 goes up, loses its second row, and its inner corner comes back.
  cudaPitchedPtr cube;
  cudaMemcpy3DParms copy = {};
  OK(cudaMalloc3D(&cube, copy.extent = make_cudaExtent(16, 4, 4)));
  copy.srcPtr = make_cudaPitchedPtr(counted, 16, 16, 4), copy.dstPtr = cube, copy.kind = cudaMemcpyDefault;
  OK(cudaMemcpy3D(&copy));
  OK(cudaMemset2D((char *)cube.ptr + cube.pitch, cube.pitch, 0, 16, 1));
  OK(cudaMemcpy2D(back, 8, cube.ptr, cube.pitch, 8, 3, cudaMemcpyDeviceToHost));
  IS(0 + 1 + 8 + 9, std::accumulate(back, back + 6, 0));
  copy.srcPtr = cube, copy.srcPos = make_cudaPos(8, 2, 2), copy.extent = make_cudaExtent(8, 2, 2);
  copy.dstPtr = make_cudaPitchedPtr(back, 8, 8, 2);
  OK(cudaMemcpy3D(&copy));
  IS(4263, 100 * back[0] + back[7]);
  OK(cudaMemset3D(cube, 0xff, make_cudaExtent(4, 4, 4)));
  IS(-1, at((int *)((char *)cube.ptr + 15 * cube.pitch)));
  IS(61, at((int *)((char *)cube.ptr + 15 * cube.pitch) + 1));
  for (void *memory : {(void *)first, (void *)second, cube.ptr}) OK(cudaFree(memory));
}

static void symbols() {
  int ten = 10, sum = 0, *address;
  size_t bytes;
  OK(cudaMemcpyToSymbol(factors, &ten, sizeof ten, sizeof ten));
  add_factors<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
  IS(18, sum);
  OK(cudaGetSymbolAddress((void **)&address, total));
  IS(18, at(address));
  OK(cudaGetSymbolSize(&bytes, factors));
  IS(16, bytes);
  FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(factors, &ten, sizeof ten, 16));
  FAILS(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(sum, &ten, sizeof ten));
}

static void launches() {
  int *numbers = zeros(), digit = 7, blocks = 0, grid = 0, block = 0;
  cudaFuncAttributes attributes;
  combine<<<1, 1>>>(numbers, 1, Mixed{20, 300}, 4000);
  void *arguments[] = {&numbers, &digit};
  OK(cudaLaunchKernel(append_digit, 1, N, arguments));
  IS(43217, at(numbers));

  reverse<<<1, N, 60 << 10>>>(numbers);
  FAILS(cudaErrorInvalidValue, cudaGetLastError());
  OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
  reverse<<<1, N, 60 << 10>>>(numbers);
  IS(43217, at(numbers + N - 1));

  OK(cudaFuncGetAttributes(&attributes, narrow));
  IS(128, attributes.maxThreadsPerBlock);
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, narrow, 128, 0));
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, narrow));
  IS(true, blocks >= 8 && grid >= blocks && block == 128);
  OK(cudaFree(numbers));
}

static void headers() {
  int *numbers = zeros();
  sum_tiles<<<1, N>>>(numbers);
  IS(888, at(numbers + 3));
  calculate<<<1, 1>>>(numbers, 3);
  IS(2048, at(numbers));
  IS(0x3fddb3d7, at(numbers + 1));
  OK(cudaFree(numbers));
}

static void append_nine(void *number) { *(int *)number = 10 * *(int *)number + 9; }

static void streams() {
  int *numbers = zeros(), *pinned;
  float milliseconds = -1;
  cudaStream_t blocking, apart;
  cudaEvent_t start, end, untimed;
  OK(cudaMallocHost(&pinned, sizeof *pinned));
  OK(cudaStreamCreate(&blocking));
  OK(cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
  for (cudaEvent_t *event : {&start, &end}) OK(cudaEventCreate(event));
  OK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, end));

  // The legacy stream and a blocking one wait for each other, and the third needs an event.
  OK(cudaEventRecord(start));
  append_digit<<<1, N>>>(numbers, 1);
  append_digit<<<1, N, 0, blocking>>>(numbers, 2);
  append_digit<<<1, N>>>(numbers, 3);
  OK(cudaEventRecord(untimed));
  OK(cudaStreamWaitEvent(apart, untimed));
  append_digit<<<1, N, 0, apart>>>(numbers, 4);
  OK(cudaMemcpyAsync(pinned, numbers, sizeof *pinned, cudaMemcpyDeviceToHost, apart));
  OK(cudaLaunchHostFunc(apart, append_nine, pinned));
  OK(cudaMemcpyAsync(numbers, pinned, sizeof *pinned, cudaMemcpyHostToDevice, apart));
  append_digit<<<1, N, 0, apart>>>(numbers, 5);
  OK(cudaMemcpyAsync(pinned, numbers, sizeof *pinned, cudaMemcpyDeviceToHost, apart));
  OK(cudaEventRecord(end, apart));
  while (cudaEventQuery(end) == cudaErrorNotReady) {}
  IS(123495, *pinned);
  OK(cudaStreamQuery(apart));
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  IS(true, milliseconds >= 0);
  FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, untimed));

  // A stream's work outlives it.
  append_digit<<<1, N, 0, apart>>>(numbers, 6);
  for (cudaStream_t stream : {blocking, apart}) OK(cudaStreamDestroy(stream));
  OK(cudaDeviceSynchronize());
  IS(1234956, at(numbers));
  for (cudaEvent_t event : {start, end, untimed}) OK(cudaEventDestroy(event));
  OK(cudaFree(numbers));
  OK(cudaFreeHost(pinned));
}

static void errors() {
  narrow<<<0, 1>>>();
  OK(cudaDeviceSynchronize());
  expect("the peek", cudaPeekAtLastError(), cudaErrorInvalidConfiguration);
  expect("the error", cudaGetLastError(), cudaErrorInvalidConfiguration);
  OK(cudaGetLastError());
  append_digit<<<1, 1025>>>(nullptr, 0);
  FAILS(cudaErrorInvalidConfiguration, cudaGetLastError());
  puts(cudaGetErrorString(cudaErrorInvalidConfiguration));
}

static void sticks_until_reset(cudaError_t fault) {
  void *memory;
  FAILS(fault, cudaDeviceSynchronize());
  FAILS(fault, cudaMalloc(&memory, 1));
  FAILS(fault, cudaGetLastError());
  OK(cudaDeviceReset());
  cudaGetLastError();
  symbols();
}

static void faults() {
  append_digit<<<1, 1>>>(nullptr, 0);
  sticks_until_reset(cudaErrorIllegalAddress);
  append_digit<<<1, 1>>>((int *)((char *)zeros() + 1), 0);
  sticks_until_reset(cudaErrorMisalignedAddress);
  insist<<<1, 1>>>(2);
  sticks_until_reset(cudaErrorAssert);
}

/* It needs two devices. */
static void peers() {
  int *numbers[2];
  for (int device : {0, 1}) {
    OK(cudaSetDevice(device));
    numbers[device] = zeros();
  }
  append_digit<<<1, N>>>(numbers[1], 1);
  OK(cudaMemcpyPeer(numbers[0], 0, numbers[1], 1, N * sizeof(int)));
  OK(cudaSetDevice(0));
  append_digit<<<1, N>>>(numbers[0], 2);
  OK(cudaMemcpy(numbers[1] + 1, numbers[0], sizeof(int), cudaMemcpyDefault));
  IS(1, at(numbers[1]));
  IS(12, at(numbers[1] + 1));
  for (int *memory : numbers) OK(cudaFree(memory));
}

int main(int argc, char **argv) {
#define GROUP(name) {#name, name}
  const struct {
    const char *name;
    void (*run)();
  } groups[] = {GROUP(devices), GROUP(allocation), GROUP(copies), GROUP(symbols), GROUP(launches),
                GROUP(headers), GROUP(streams),    GROUP(errors), GROUP(faults),  GROUP(peers)};
  for (int i = 1; i < argc; i++)
    for (auto [name, run] : groups)
      if (strcmp(name, argv[i]) == 0) run(), printf("%s ended\n", name);
  return failures > 0;
}
