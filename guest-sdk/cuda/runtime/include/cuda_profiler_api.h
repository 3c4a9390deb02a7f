/* For a toolkit without its profiler. Both calls do nothing in a guest. */
#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif
cudaError_t cudaProfilerStart(void), cudaProfilerStop(void);
#ifdef __cplusplus
}
#endif
