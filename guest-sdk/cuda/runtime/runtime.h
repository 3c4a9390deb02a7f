/* What the parts of the guest's CUDA runtime share. A guest has one thread, so nothing locks. */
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

/* The error for a call to offhost. The loss of a device sticks to it. */
cudaError_t offhost_cuda_outcome(struct device *, oh_status_t);

/* Says on stderr what is missing, once, and fails with `cudaErrorNotSupported`. */
cudaError_t offhost_cuda_lacks(const char *what);

/* Notes a launch that failed, which the program is told of at its end unless it asks for the error. */
void offhost_cuda_note_failed_launch(cudaError_t);

/* The compiler points this to the place of each call into the runtime, just before it. */
struct site {
  uint32_t line;
  /* The file, and after its zero the variable that is being allocated, if there is one. */
  char texts[];
};
extern const struct site *offhost_cuda_site;

/* An item that has the current site's place. Its name is the site's own unless one is given. */
oh_map_item_t offhost_cuda_item(const char *name);

#endif
