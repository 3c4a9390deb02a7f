/* The kernels and variables that a program's files register. An image is loaded when it is first used. */
#ifndef OFFHOST_CUDA_MODULES_H
#define OFFHOST_CUDA_MODULES_H

#include "devices.h"

/* A kernel or a variable on one device. */
struct loaded {
  oh_handle_t handle;
  oh_symbol_info_t info;
  /* For a kernel: one argument for each parameter, with its length filled in. */
  oh_argument_t *arguments;
  /* For a kernel: the dynamic shared memory that it has opted in to so far. */
  uint32_t shared_bytes;
};

/* Finds a kernel by the host's stub. */
cudaError_t offhost_cuda_kernel(struct device *, const void *stub, struct loaded **);

#endif
