/* CUDA's devices: those of the run that are NVIDIA's or simulated. Each is opened when it is first used. */
#ifndef OFFHOST_CUDA_DEVICES_H
#define OFFHOST_CUDA_DEVICES_H

#include "streams.h"

enum { MOST_DEVICES = 16 };

struct device {
  int ordinal;
  /* Among all the devices of the run. */
  uint32_t index;
  oh_device_info_t info;
  /* 0 while it is not open. */
  oh_handle_t handle;
  /* The error of a kernel, which every call returns until the device is reset. */
  cudaError_t fault;
  unsigned flags;
  /* The legacy default stream, which heads the list of all. */
  struct CUstream_st legacy;
};

/* The device with this ordinal, open or not. */
cudaError_t offhost_cuda_find(int ordinal, struct device **);

/* Opens it if need be, and fails if it has a fault. */
cudaError_t offhost_cuda_open(struct device *);

/* The current device, opened. */
cudaError_t offhost_cuda_current(struct device **);
cudaError_t offhost_cuda_current_fault(void);

bool offhost_cuda_is_simulated(const struct device *);

/* Each part of the runtime forgets what it had on a device that is being reset. */
void offhost_cuda_forget_memory(struct device *), offhost_cuda_forget_modules(const struct device *);

#endif
