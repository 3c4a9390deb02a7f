#define _GNU_SOURCE
#include "modules.h"

#include <search.h>

#include "memory.h"

/* The limit on a block's shared memory, unless its kernel opts in to more. */
enum { USUAL_SHARED_BYTES = 48 << 10 };

/* The container that `offhost nvcc` embeds, with its length. */
struct image {
  uint64_t length;
  char container[];
};

/* The record that clang wraps around an image. */
struct wrapper {
  uint32_t magic, version;
  const struct image *image;
};

struct module {
  const struct image *image;
  oh_handle_t programs[MOST_DEVICES];
  struct module *next;
};

struct symbol {
  /* The host's stub of a kernel, or its shadow of a variable. A function pointer is a table index that may equal a data
   * address, so the kind is part of the key. */
  const void *host;
  oh_symbol_kind_t kind;
  struct module *module;
  const char *name;
  struct loaded *loaded[MOST_DEVICES];
  struct symbol *next;
};

/* The link defines this if any file has relocatable device code. */
extern __attribute__((weak)) const struct image offhost_linked_image;

static struct module *modules;
static struct symbol *symbols;
static void *symbols_by_host;

static int compare(const void *left, const void *right) {
  const struct symbol *a = left, *b = right;
  return a->kind != b->kind ? (a->kind > b->kind ? 1 : -1) : (a->host > b->host) - (a->host < b->host);
}

/* Registration comes before `main`, and cannot report an error. */
static void *or_abort(void *memory) { return memory ?: (abort(), NULL); }

static struct module *add_module(const struct image *image) {
  struct module *module = or_abort(malloc(sizeof *module));
  *module = (struct module){image, .next = modules};
  return modules = module;
}

struct module *__cudaRegisterFatBinary(const struct wrapper *wrapper) { return add_module(wrapper->image); }
void __cudaRegisterFatBinaryEnd(struct module *) {}
void __cudaUnregisterFatBinary(struct module *) {}

/* All files with relocatable code share one image. */
void __cudaRegisterLinkedBinary(void register_symbols(struct module *), void *, void *, void *) {
  static struct module *linked;
  register_symbols(linked = linked ?: add_module(&offhost_linked_image));
}

/* A template's kernel may be registered by several files. The first registration wins. */
static void add_symbol(struct module *module, oh_symbol_kind_t kind, const void *host, const char *name) {
  struct symbol *symbol = or_abort(malloc(sizeof *symbol));
  *symbol = (struct symbol){host, kind, module, name, .next = symbols};
  or_abort(tsearch(symbols = symbol, &symbols_by_host, compare));
}

int __cudaRegisterFunction(struct module *module, const void *stub, char *, const char *name, int, void *, void *,
                           void *, void *, void *) {
  return add_symbol(module, OH_SYMBOL_KERNEL, stub, name), 0;
}

void __cudaRegisterVar(struct module *module, const void *shadow, char *, const char *name, int, size_t, int, int) {
  add_symbol(module, OH_SYMBOL_GLOBAL, shadow, name);
}

void offhost_cuda_forget_modules(const struct device *device) {
  for (struct module *module = modules; module; module = module->next) module->programs[device->ordinal] = 0;
  for (struct symbol *symbol = symbols; symbol; symbol = symbol->next) {
    struct loaded **loaded = &symbol->loaded[device->ordinal];
    if (*loaded) free((*loaded)->arguments), free(*loaded), *loaded = NULL;
  }
}

static struct symbol *registered(oh_symbol_kind_t kind, const void *host) {
  struct symbol **found = tfind(&(struct symbol){.host = host, kind}, &symbols_by_host, compare);
  return found ? *found : NULL;
}

static cudaError_t describe_kernel(struct device *device, struct loaded *kernel) {
  uint32_t static_bytes = device->info.max_shared_bytes - kernel->info.max_shared_bytes;
  kernel->shared_bytes = static_bytes < USUAL_SHARED_BYTES ? USUAL_SHARED_BYTES - static_bytes : 0;
  REQUIRE(kernel->arguments = calloc(kernel->info.parameter_count + 1, sizeof *kernel->arguments),
          cudaErrorMemoryAllocation);
  for (uint32_t i = 0; i < kernel->info.parameter_count; i++) {
    oh_parameter_info_t parameter = RECORD(oh_parameter_info_t);
    CALL(device, oh_kernel_parameter(device->handle, kernel->handle, i, &parameter));
    kernel->arguments[i] = RECORD(oh_argument_t, .kind = OH_ARGUMENT_VALUE, .length = parameter.length);
  }
  return cudaSuccess;
}

static cudaError_t load(struct device *device, struct symbol *symbol, struct loaded **result) {
  if ((*result = symbol->loaded[device->ordinal])) return cudaSuccess;
  const struct image *image = symbol->module->image;
  oh_handle_t *program = &symbol->module->programs[device->ordinal];
  if (!*program) CALL(device, oh_program_load(device->handle, image->container, image->length, program));

  struct loaded loaded = {.info = RECORD(oh_symbol_info_t)};
  CALL(device,
       oh_symbol_get(device->handle, *program, symbol->kind, symbol->name, strlen(symbol->name), &loaded.handle));
  CALL(device, oh_symbol_info(device->handle, loaded.handle, &loaded.info));
  if (symbol->kind == OH_SYMBOL_KERNEL) TRY(describe_kernel(device, &loaded));
  else
    TRY(offhost_cuda_add_block(
        (struct block){loaded.info.address, loaded.info.length, BLOCK_VARIABLE, device, symbol->name}));
  REQUIRE(*result = symbol->loaded[device->ordinal] = malloc(sizeof loaded), cudaErrorMemoryAllocation);
  return **result = loaded, cudaSuccess;
}

cudaError_t offhost_cuda_kernel(struct device *device, const void *stub, struct loaded **kernel) {
  struct symbol *symbol = registered(OH_SYMBOL_KERNEL, stub);
  REQUIRE(symbol, cudaErrorInvalidDeviceFunction);
  return load(device, symbol, kernel);
}

cudaError_t offhost_cuda_variable(const void *shadow, char **address, size_t *bytes) {
  struct device *device;
  struct loaded *variable;
  struct symbol *symbol = registered(OH_SYMBOL_GLOBAL, shadow);
  TRY(offhost_cuda_current(&device));
  REQUIRE(symbol, cudaErrorInvalidSymbol);
  TRY(load(device, symbol, &variable));
  return *address = (char *)variable->info.address, *bytes = variable->info.length, cudaSuccess;
}

cudaError_t cudaGetSymbolAddress(void **address, const void *shadow) {
  REQUIRE(address, cudaErrorInvalidValue);
  return offhost_cuda_variable(shadow, (char **)address, &(size_t){0});
}

cudaError_t cudaGetSymbolSize(size_t *bytes, const void *shadow) {
  REQUIRE(bytes, cudaErrorInvalidValue);
  return offhost_cuda_variable(shadow, &(char *){NULL}, bytes);
}
