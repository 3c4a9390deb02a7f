/* usage: packet CODE_OBJECT FLAW
 * Writes a packet for the kernel `increment` by HSA's own headers, and prints what comes of it. */
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) ((call) == HSA_STATUS_SUCCESS ? (void)0 : (puts(#call), exit(1)))

static hsa_agent_t agents[2];
static hsa_amd_memory_pool_t argument_pool;
static _Atomic hsa_status_t queue_error;

static hsa_status_t note_agent(hsa_agent_t agent, void *data) {
  hsa_device_type_t type;
  CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  agents[type] = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *data) {
  uint32_t flags;
  CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
  if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT) argument_pool = pool;
  return HSA_STATUS_SUCCESS;
}

static void note_error(hsa_status_t status, hsa_queue_t *queue, void *data) { queue_error = status; }

static uint64_t load_kernel(hsa_agent_t gpu, const char *path) {
  static char image[1 << 20];
  size_t length = fread(image, 1, sizeof image, fopen(path, "rb"));
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t object;
  CHECK(hsa_code_object_reader_create_from_memory(image, length, &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR, NULL, &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  CHECK(hsa_executable_freeze(executable, NULL));
  CHECK(hsa_executable_get_symbol_by_name(executable, "increment.kd", &gpu, &symbol));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object));
  return object;
}

/* The kernel's pointer, and the start of the hidden arguments of a version 5 code object. */
typedef struct {
  uint32_t *count;
  uint32_t blocks[3];
  uint16_t threads[3], remainders[3];
  uint64_t unused[5];
  uint16_t dimensions;
} Arguments;

int main(int argc, char **argv) {
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(note_agent, NULL));
  CHECK(hsa_amd_agent_iterate_memory_pools(agents[HSA_DEVICE_TYPE_CPU], note_pool, NULL));
  hsa_agent_t gpu = agents[HSA_DEVICE_TYPE_GPU];

  uint32_t count = 41;
  Arguments *arguments;
  CHECK(hsa_amd_memory_pool_allocate(argument_pool, 4096, 0, (void **)&arguments));
  CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, arguments));
  memset(arguments, 0, 4096);
  arguments->count = &count;
  arguments->dimensions = 1;
  for (int axis = 0; axis < 3; axis++) arguments->blocks[axis] = arguments->threads[axis] = 1;

  hsa_kernel_dispatch_packet_t packet = {
      .header = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |
                HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
      .setup = 1,
      .workgroup_size_x = 1, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = 1, .grid_size_y = 1, .grid_size_z = 1,
      .kernel_object = load_kernel(gpu, argv[1]),
      .kernarg_address = arguments};
  CHECK(hsa_signal_create(1, 0, NULL, &packet.completion_signal));

#define FLAW(name) if (!strcmp(argv[2], name))
  FLAW("type") packet.header |= 0x40;
  FLAW("barrier") packet.header &= ~(1 << HSA_PACKET_HEADER_BARRIER);
  FLAW("fence") packet.header &= ~(3 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE);
  FLAW("dimensions") packet.setup = 0;
  FLAW("reserved") packet.reserved2 = 1;
  FLAW("size") packet.workgroup_size_y = 0;
  FLAW("group segment") packet.group_segment_size = 1 << 20;
  FLAW("kernel object") packet.kernel_object += 64;
  FLAW("aligned") packet.kernarg_address = (char *)arguments + 8;
  FLAW("disagrees") packet.grid_size_x = 2;
  FLAW("unused hidden") arguments->remainders[0] = 1;

  hsa_queue_t *queue;
  CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, note_error, NULL, UINT32_MAX, UINT32_MAX, &queue));
  hsa_kernel_dispatch_packet_t *slot = queue->base_address;
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  *slot = packet;
  hsa_signal_store_screlease(queue->doorbell_signal, index);
  hsa_signal_value_t value;
  do value = hsa_signal_wait_scacquire(packet.completion_signal, HSA_SIGNAL_CONDITION_LT, 1, 0, HSA_WAIT_STATE_BLOCKED);
  while (value && !queue_error);
  printf("error %#x, signal %ld, count %u, read %lu, slot free %d\n", queue_error, value, count,
         hsa_queue_load_read_index_scacquire(queue), slot->header == HSA_PACKET_TYPE_INVALID);
}
