/* Calls that are only hints, and so do nothing, and calls that fail because a guest lacks their feature. Any other
 * missing call is reported at the link. */
#include "runtime.h"

cudaError_t cudaProfilerStart(void) { return cudaSuccess; }
cudaError_t cudaProfilerStop(void) { return cudaSuccess; }
cudaError_t cudaDeviceSetCacheConfig(enum cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaFuncSetCacheConfig(const void *, enum cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaDeviceSetSharedMemConfig(enum cudaSharedMemConfig) { return cudaSuccess; }
cudaError_t cudaFuncSetSharedMemConfig(const void *, enum cudaSharedMemConfig) { return cudaSuccess; }
cudaError_t cudaCtxResetPersistingL2Cache(void) { return cudaSuccess; }
cudaError_t cudaStreamSetAttribute(cudaStream_t, cudaStreamAttrID, const cudaStreamAttrValue *) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, enum cudaMemPoolAttr, void *) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return cudaSuccess; }

cudaError_t cudaDeviceGetCacheConfig(enum cudaFuncCache *preference) {
  REQUIRE(preference, cudaErrorInvalidValue);
  return *preference = cudaFuncCachePreferNone, cudaSuccess;
}

/* This is how CUDA says that a device has no priorities. */
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t, int *priority) {
  REQUIRE(priority, cudaErrorInvalidValue);
  return *priority = 0, cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, enum cudaStreamCaptureStatus *status) {
  REQUIRE(status, cudaErrorInvalidValue);
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

/* These must link, because programs often call them on a path that they take only if the device's properties allow
 * it. */
cudaError_t cudaMallocManaged(void **pointer, size_t, unsigned) {
  if (pointer) *pointer = NULL;
  return offhost_cuda_unsupported("cudaMallocManaged");
}

cudaError_t cudaHostGetDevicePointer(void **, void *, unsigned) {
  return offhost_cuda_unsupported("cudaHostGetDevicePointer");
}

cudaError_t cudaLaunchCooperativeKernel(const void *, dim3, dim3, void **, size_t, cudaStream_t) {
  return offhost_cuda_unsupported("cudaLaunchCooperativeKernel");
}
