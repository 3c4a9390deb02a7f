/* The guest's side of offhost, for C.
 *
 * offhost_abi.h declares every call, record and constant. This file adds macros that shorten their use.
 */
#ifndef OFFHOST_H
#define OFFHOST_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "offhost_abi.h"

/* A record with its size filled in: OH_RECORD(oh_launch_t, .kernel = k). */
#define OH_RECORD(type, ...) ((type){.size = sizeof(type), __VA_ARGS__})

/* A guest pointer, as the 64-bit address that calls and records hold. */
#define OH_ADDRESS(pointer) ((uint64_t)(uintptr_t)(pointer))

/* A pointer that the device follows. It takes 8 bytes, as on the device, and is used as `.at`. */
#define OH_POINTER(type) \
  union {                \
    type *at;            \
    uint64_t slot;       \
  }

#define OH_ITEM_(text, map_flags, pointer, first, count, ...)                                     \
  OH_RECORD(oh_map_item_t, .flags = (map_flags), .begin = OH_ADDRESS((pointer) + (first)),        \
            .length = (uint64_t)(count) * sizeof *(pointer), .base = OH_ADDRESS(pointer),         \
            .name = OH_ADDRESS(text), .name_length = sizeof text - 1, .file = OH_ADDRESS(__FILE__), \
            .file_length = sizeof __FILE__ - 1, .line = __LINE__, __VA_ARGS__)

/* Map items. Each records the expression's text and its source line, for errors and reports. */

/* A whole variable. */
#define OH_OBJECT(flags, variable) OH_ITEM_(#variable, flags, &(variable), 0, 1, )
/* `count` elements from `pointer`, aligned on the device as CUDA kernels expect. */
#define OH_SLICE(flags, pointer, count) OH_ITEM_(#pointer, flags, pointer, 0, count, .alignment = 256)
/* OpenMP's pointer[first:count]. */
#define OH_SECTION(flags, pointer, first, count) OH_ITEM_(#pointer, flags, pointer, first, count, )
/* A section reached through an OH_POINTER. The pointer is attached if it is mapped too. */
#define OH_ATTACHED(flags, field, first, count) \
  OH_ITEM_(#field, flags, (field).at, first, count, .slot = OH_ADDRESS(&(field)))

/* Kernel arguments. */

/* The bytes of a variable. */
#define OH_BY_VALUE(variable) \
  OH_RECORD(oh_argument_t, .kind = OH_ARGUMENT_VALUE, .value = OH_ADDRESS(&(variable)), .length = sizeof(variable))
/* A device address. */
#define OH_BY_ADDRESS(address) OH_RECORD(oh_argument_t, .kind = OH_ARGUMENT_ADDRESS, .value = (address))
/* The pointer of the launch's item number `index`, translated to the device. */
#define OH_BY_ITEM(index) OH_RECORD(oh_argument_t, .kind = OH_ARGUMENT_ITEM, .value = (index))
/* A pointer to a copy of a variable, for this launch only. */
#define OH_BY_COPY(variable) \
  OH_RECORD(oh_argument_t, .kind = OH_ARGUMENT_PRIVATE, .value = OH_ADDRESS(&(variable)), .length = sizeof(variable))

/* An array and its count, as two parameters: oh_map_enter(device, queue, OH_LIST(a, b)). */
#define OH_LIST(...) OH_COUNTED_(oh_map_item_t, __VA_ARGS__)
/* Arrays and their counts, as fields of an oh_launch_t. */
#define OH_ITEMS(...) .items = OH_ADDRESS(((oh_map_item_t[]){__VA_ARGS__})), .item_count = OH_COUNT_(oh_map_item_t, __VA_ARGS__)
#define OH_ARGUMENTS(...) \
  .arguments = OH_ADDRESS(((oh_argument_t[]){__VA_ARGS__})), .argument_count = OH_COUNT_(oh_argument_t, __VA_ARGS__)
#define OH_COUNTED_(type, ...) (type[]){__VA_ARGS__}, OH_COUNT_(type, __VA_ARGS__)
#define OH_COUNT_(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))

/* Returns the message of the last failed call. The text is valid until this is called again. */
static inline const char *oh_message(void) {
  static char text[2048];
  uint64_t length = 0;
  oh_last_error(text, sizeof text - 1, &length);
  text[length < sizeof text ? length : sizeof text - 1] = 0;
  return text;
}

/* If the call fails, prints its message and exits with status 1. */
#define OH_CHECK(...) oh_check_((__VA_ARGS__), __FILE__, __LINE__)

static inline void oh_check_(oh_status_t status, const char *file, int line) {
  if (status == OH_STATUS_OK) return;
  fprintf(stderr, "%s:%d: %s\n", file, line, oh_message());
  exit(1);
}

static inline oh_status_t oh_find_kernel(oh_handle_t device, oh_handle_t program, const char *name, oh_handle_t *kernel) {
  return oh_symbol_get(device, program, OH_SYMBOL_KERNEL, name, strlen(name), kernel);
}

static inline oh_status_t oh_find_global(oh_handle_t device, oh_handle_t program, const char *name, oh_handle_t *global) {
  return oh_symbol_get(device, program, OH_SYMBOL_GLOBAL, name, strlen(name), global);
}

#endif
