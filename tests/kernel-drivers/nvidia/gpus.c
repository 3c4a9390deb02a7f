// Learns about the machine from the files that `populate` made.

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "fake.h"

Gpu gpus[MAX_GPUS];
u32 gpu_count;
bool exclusive_process, pageable_access;

static void parse_uuid(Gpu *gpu, const char *digits) {
  for (size_t i = 0; i < sizeof gpu->uuid; i++, digits += 2) {
    if (*digits == '-') digits++;
    sscanf(digits, "%2hhx", &gpu->uuid[i]);
  }
}

static Gpu read_information(const char *path) {
  FILE *file = fopen(path, "re");
  if (!file) give_up("cannot read %s", path);
  Gpu gpu = {0};
  for (char line[128], uuid[37]; fgets(line, sizeof line, file);) {
    sscanf(line, "Model: %63[^\n]", gpu.name);
    if (sscanf(line, "GPU UUID: GPU-%36s", uuid) == 1) parse_uuid(&gpu, uuid);
    sscanf(line, "Bus Location: 0000:%x", &gpu.bus);
    sscanf(line, "Device Minor: %u", &gpu.minor);
  }
  fclose(file);
  gpu.id = gpu.bus << 8;
  return gpu;
}

static bool hmm_is_on(void) {
  FILE *file = fopen("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", "re");
  if (!file) return false;
  bool on = fgetc(file) == 'N';
  fclose(file);
  return on;
}

void find_gpus(void) {
  glob_t found;
  if (glob("/proc/driver/nvidia/gpus/*/information", 0, NULL, &found) != 0) return;
  for (; gpu_count < found.gl_pathc && gpu_count < MAX_GPUS; gpu_count++) {
    gpus[gpu_count] = read_information(found.gl_pathv[gpu_count]);
  }
  globfree(&found);
  exclusive_process = access("/proc/driver/nvidia/exclusive_process", F_OK) == 0;
  pageable_access = hmm_is_on();
}
