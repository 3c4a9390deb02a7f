/* Declarations that the parts of the guest's CUDA runtime share. A guest has one thread, so there are no locks. */
#ifndef OFFHOST_CUDA_RUNTIME_H
#define OFFHOST_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "offhost_abi.h"

#define RECORD(type, ...) ((type){.size = sizeof(type), __VA_ARGS__})

/* Each error goes through `offhost_cuda_fail` where it arises, so callers only pass it on. */
#define TRY(call)                 \
  do {                            \
    cudaError_t failure = (call); \
    if (failure) return failure;  \
  } while (0)
#define REQUIRE(condition, error) TRY((condition) ? cudaSuccess : offhost_cuda_fail(error))
#define CALL(device, call) TRY(offhost_cuda_outcome(device, call))

struct device;

/* Makes this the last error, and returns it. */
cudaError_t offhost_cuda_fail(cudaError_t);

/* Translates the status of an offhost call to a CUDA error. A lost device becomes that device's sticky error. */
cudaError_t offhost_cuda_outcome(struct device *, oh_status_t);

/* Says on stderr what is missing, once, and fails with `cudaErrorNotSupported`. */
cudaError_t offhost_cuda_unsupported(const char *what);

/* Records a failed launch. It is reported when the program ends, unless the program has asked for the last error. */
void offhost_cuda_note_failed_launch(cudaError_t);

/* Before each call into the runtime, compiled code points `offhost_cuda_site` at the call's source location. */
struct site {
  uint32_t line;
  /* Two strings: the file's name, and the name of the variable that is being allocated, which may be empty. */
  char texts[];
};
extern const struct site *offhost_cuda_site;

/* Returns a map item with the current site's file and line. If `name` is null, it has the site's variable name. */
oh_map_item_t offhost_cuda_item(const char *name);

#endif
