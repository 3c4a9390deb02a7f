/* The CUDA devices, which are the run's NVIDIA GPUs and simulators. Each is opened on first use. */
#ifndef OFFHOST_CUDA_DEVICES_H
#define OFFHOST_CUDA_DEVICES_H

#include "streams.h"

enum { MOST_DEVICES = 16 };

struct device {
  int ordinal;
  /* The device's index among all devices of the run. */
  uint32_t index;
  oh_device_info_t info;
  /* This is 0 while the device is not open. */
  oh_handle_t handle;
  /* A kernel's sticky error, which every call returns until the device is reset. */
  cudaError_t fault;
  unsigned flags;
  /* The legacy default stream, which heads the list of the device's streams. */
  struct CUstream_st legacy;
};

/* Finds the device with this ordinal, without opening it. */
cudaError_t offhost_cuda_find(int ordinal, struct device **);

/* Opens the device if necessary. Fails if it has a sticky error. */
cudaError_t offhost_cuda_open(struct device *);

/* Finds and opens the current device. */
cudaError_t offhost_cuda_current(struct device **);
cudaError_t offhost_cuda_current_fault(void);

bool offhost_cuda_is_simulated(const struct device *);

/* These drop the runtime's state for a device that is being reset. */
void offhost_cuda_forget_memory(struct device *), offhost_cuda_forget_modules(const struct device *);

#endif
